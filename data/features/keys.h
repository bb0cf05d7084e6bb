// From a feature's name and a cell's text to a 64-bit key. This is part of the stored format:
// docs/reference/values.md has its definition and test vectors.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/hash.h"
#include "base/text.h"
#include "data/formats/cell_text.h"

namespace oarlock {

// The latest. A model keeps the one that it began with, as data.key_version.
inline constexpr int kKeyVersion = 2;

inline uint64_t FeatureSeed(std::string_view name) { return Hash64(FoldCase(name)); }

// Stored with each row, so that it knows its feature.
inline uint32_t FeatureId(std::string_view name) {
  return static_cast<uint32_t>(FeatureSeed(name));
}

// `text` must be in the form that KeyEncoder::Canonical gives.
__attribute__((flatten)) inline uint64_t KeyOf(uint64_t feature_seed, std::string_view text) {
  return Hash64(text, feature_seed);
}

}  // namespace oarlock
