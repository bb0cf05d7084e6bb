// The two 16-bit floats. These have no branch that a loop cannot turn into vector code, and make no
// denormal float on the way, as those may be taken for zeros.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "base/simd.h"

namespace oarlock {

struct Bf16 {
  static OARLOCK_INLINE float ToFloat(uint16_t half) {
    return std::bit_cast<float>(uint32_t{half} << 16);
  }

  // Rounds away from zero if `noise` plus the dropped part, as a 16-bit fraction, reaches 1.
  static OARLOCK_INLINE uint16_t Round(float value, uint16_t noise) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    return static_cast<uint16_t>(is_nan ? 0x7FC0 : (bits + noise) >> 16);
  }

  // Ties go to the even one.
  static OARLOCK_INLINE uint16_t Nearest(float value) {
    return Round(value, 0x7FFF + (std::bit_cast<uint32_t>(value) >> 16 & 1));
  }

  // To the nearest. The first two return the end of the halves.
  static uint16_t* Pack(std::span<const float> values, uint16_t* halves);
  static const uint16_t* Unpack(const uint16_t* halves, std::span<float> values);
  static void RoundInPlace(std::span<float> values);
};

struct Fp16 {
  static constexpr uint32_t kInfinity = 0x7C00;
  static constexpr uint32_t kLeastNormal = 0x400;
  static constexpr uint32_t kBiasGap = 112U << 23;

  static OARLOCK_INLINE float ToFloat(uint16_t half) {
    const uint32_t size = half & 0x7FFFU;
    const uint32_t normal = (size << 13) + (size >= kInfinity ? 2 * kBiasGap : kBiasGap);
    const auto small =
        std::bit_cast<uint32_t>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
    const uint32_t is_small = 0 - static_cast<uint32_t>(size < kLeastNormal);
    return std::bit_cast<float>((small & is_small) | (normal & ~is_small) | (half & 0x8000U) << 16);
  }

  // As Bf16::Round. What is too large, or no number, becomes infinite.
  static OARLOCK_INLINE uint16_t Round(float value, uint16_t noise) {
    constexpr uint32_t kLeastNormalBits = kBiasGap + (kLeastNormal << 13);
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t size = bits & 0x7FFFFFFF;
    const uint32_t normal = std::min((size - kBiasGap + (noise >> 3)) >> 13, kInfinity);
    const float fixed = std::bit_cast<float>(std::min(size, kLeastNormalBits)) * 0x1p40F;
    const uint32_t small = (static_cast<uint32_t>(static_cast<int>(fixed)) + noise) >> 16;
    const uint32_t is_small = 0 - static_cast<uint32_t>(size < kLeastNormalBits);
    return static_cast<uint16_t>((small & is_small) | (normal & ~is_small) | (bits >> 16 & 0x8000));
  }
};

}  // namespace oarlock
