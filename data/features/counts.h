// What the transform log1p makes of numbers, most of which are small counts in a click log.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "base/simd.h"

namespace oarlock {

inline float Squash(double value) {
  return value == 0 ? 0 : static_cast<float>(std::copysign(std::log1p(std::abs(value)), value));
}

// Squash of each index.
using SmallCounts = std::array<float, 4096>;
inline const SmallCounts& SquashedCounts() {
  static const SmallCounts table = [] {
    SmallCounts values{};
    for (size_t i = 0; i < values.size(); ++i) values[i] = Squash(static_cast<double>(i));
    return values;
  }();
  return table;
}

inline constexpr uint64_t kNoCount = UINT32_MAX;

// The count that the first `size` bytes of `word` spell, where none spell 0. kNoCount unless they
// are fewer than 8, and all digits. A count's length cannot be predicted, so this has no branch.
OARLOCK_INLINE uint64_t CountIn(uint64_t word, uint64_t size) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  uint64_t digits = (word ^ '0' * kEachByte) << (56 - 8 * size) % 64 << 8;
  const uint64_t faults =
      ((digits | (digits + (0x80 - 10) * kEachByte)) & 0x80 * kEachByte) | size / 8;
  digits = (digits * (10 << 8 | 1)) >> 8 & 0x00FF00FF00FF00FF;
  digits = (digits * (100 << 16 | 1)) >> 16 & 0x0000FFFF0000FFFF;
  digits = (digits * (uint64_t{10000} << 32 | 1)) >> 32;
  return faults == 0 ? digits : kNoCount;
}

}  // namespace oarlock
