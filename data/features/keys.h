// From a feature's name and a cell's text to a 64-bit key. This is part of the stored format:
// docs/data.md has its definition and test vectors.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/hash.h"
#include "base/text.h"

namespace oarlock {

inline constexpr int kKeyVersion = 1;

inline uint64_t FeatureSeed(std::string_view name) { return Hash64(FoldCase(name)); }

// Stored with each row, so that it knows its feature.
inline uint32_t FeatureId(std::string_view name) {
  return static_cast<uint32_t>(FeatureSeed(name));
}

// `text` must be in the form that CanonicalText gives.
__attribute__((flatten)) inline uint64_t KeyOf(uint64_t feature_seed, std::string_view text) {
  return Hash64(text, feature_seed);
}

inline std::string_view Trim(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

// Trims, and turns "260.0" into "260": tools that read a column with gaps as floats write it so.
inline std::string_view CanonicalText(std::string_view text) {
  text = Trim(text);
  const size_t point = text.find_last_not_of('0');
  if (point == std::string_view::npos || text[point] != '.' || point + 1 == text.size())
    return text;
  const size_t first_digit = text[0] == '-' ? 1 : 0;
  const bool whole =
      point > first_digit && text.find_first_not_of("0123456789", first_digit) == point;
  return whole ? text.substr(0, point) : text;
}

}  // namespace oarlock
