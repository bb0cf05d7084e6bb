#include "table/row_layout.h"

#include <set>

#include "base/half.h"
#include "base/random.h"
#include "kernels/portable/number.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

constexpr int kWidth = 17;

std::vector<float> Stored(WeightFormat format, float weight, uint64_t key, int64_t step) {
  const RowLayout layout(kWidth, format, 0, {}, false);
  std::string record(layout.record_bytes(), '\xFF');
  RowRecord::WriteHeader(key, 0, record.data());
  std::vector<float> weights(kWidth, weight);
  layout.WriteWeights(weights.data(), 1, step, record.data());
  layout.ReadWeights(record.data(), 1, weights.data());
  EXPECT_EQ(layout.IsFinite(record.data()), std::isfinite(weights[0]));
  EXPECT_TRUE(record.ends_with(std::string(2, '\0')));
  return weights;
}

TEST(Half, EveryValueComesBackWhateverTheNoise) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto half = static_cast<uint16_t>(bits);
    for (const uint16_t noise : {0, UINT16_MAX}) {
      if (const float value = Fp16::ToFloat(half); !std::isnan(value)) {
        ASSERT_EQ(Fp16::Round(value, noise), half);
        ASSERT_EQ(portable::ToHalf(value), half);
      }
      if (const float value = Bf16::ToFloat(half); !std::isnan(value)) {
        ASSERT_EQ(Bf16::Round(value, noise), half);
      }
    }
  }
  EXPECT_EQ(Bf16::ToFloat(Bf16::Nearest(257)), 256);
  EXPECT_EQ(Bf16::ToFloat(Bf16::Nearest(259)), 260);
}

TEST(RowLayout, RoundsToANeighbourWithNoBias) {
  Random random({1});
  for (const WeightFormat format : {WeightFormat::kFp16, WeightFormat::kBf16}) {
    // The first are below fp16's normal numbers, and below its least one.
    for (int exponent = -27; exponent < 15; exponent += 3) {
      const float weight =
          std::ldexp(random.Uniform(1, 2), exponent) * (exponent % 2 != 0 ? -1 : 1);
      std::multiset<float> found;
      for (int i = 0; i < 300; ++i) {
        for (const float each : Stored(format, weight, i % 20, i / 20)) found.insert(each);
      }
      const double low = *found.begin();
      const double high = *found.rbegin();
      ASSERT_EQ(found.count(low) + found.count(high), found.size());
      const int last_bit =
          format == WeightFormat::kFp16 ? std::max(exponent, -14) - 10 : exponent - 7;
      EXPECT_EQ(high - low, std::ldexp(1, last_bit));
      EXPECT_NEAR(static_cast<double>(found.count(high)) / found.size(),
                  (weight - low) / (high - low), 0.025);
    }
  }
}

TEST(RowLayout, RoundsByKeyStepAndElement) {
  constexpr float kHalfWay = 1 + 0x1p-11F;
  const std::vector<float> first = Stored(WeightFormat::kFp16, kHalfWay, 1, 1);
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 2);
  EXPECT_EQ(Stored(WeightFormat::kFp16, kHalfWay, 1, 1), first);
  EXPECT_NE(Stored(WeightFormat::kFp16, kHalfWay, 2, 1), first);
  EXPECT_NE(Stored(WeightFormat::kFp16, kHalfWay, 1, 2), first);
}

TEST(RowLayout, WhatCannotBeHeldIsNotFinite) {
  EXPECT_TRUE(std::isinf(Stored(WeightFormat::kFp16, -70000, 1, 1)[0]));
  EXPECT_FALSE(std::isfinite(Stored(WeightFormat::kFp16, NAN, 1, 1)[0]));
  EXPECT_TRUE(std::isnan(Stored(WeightFormat::kBf16, std::bit_cast<float>(UINT32_MAX), 1, 1)[0]));
}

}  // namespace
}  // namespace oarlock
