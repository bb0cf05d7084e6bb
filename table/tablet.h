// A tablet is one of a fixed number of key ranges. Pservers own, save and evict rows by tablet.
// Checkpoints are laid out by tablet too, so a key's tablet may never change.
#pragma once

#include <bitset>
#include <cstdint>

#include "base/random.h"

namespace oarlock {

inline constexpr int kTabletBits = 10;
inline constexpr int kTablets = 1 << kTabletBits;

// Keys are mixed first, so that skewed ones spread evenly.
inline int TabletOf(uint64_t key) { return static_cast<int>(Mix64(key) >> (64 - kTabletBits)); }

using TabletSet = std::bitset<kTablets>;
inline TabletSet AllTablets() { return TabletSet().set(); }

}  // namespace oarlock
