#include "metrics/binary_metrics.h"

#include <cmath>

#include "base/random.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

struct Scored {
  std::vector<float> predictions;
  std::vector<float> labels;
};

Scored Draw(uint64_t seed, size_t rows, uint64_t levels) {
  Random random({seed});
  Scored scored;
  for (size_t i = 0; i < rows; ++i) {
    const float p = static_cast<float>(1 + random.Below(levels)) / static_cast<float>(levels + 1);
    scored.predictions.push_back(p);
    scored.labels.push_back(random.Uniform(0, 1) < p ? 1 : 0);
  }
  return scored;
}

double AucOfAllPairs(const Scored& scored) {
  const auto& [p, labels] = scored;
  double ordered = 0;
  double pairs = 0;
  for (size_t i = 0; i < p.size(); ++i) {
    for (size_t j = 0; j < p.size(); ++j) {
      if (labels[i] <= labels[j]) continue;
      ordered += (p[i] > p[j] ? 0.5 : 0) + (p[i] >= p[j] ? 0.5 : 0);
      ++pairs;
    }
  }
  return ordered / pairs;
}

TEST(BinaryMetrics, AucIsExactWithTies) {
  for (const uint64_t levels : {1, 3, 1000000}) {
    const Scored scored = Draw(levels, 800, levels);
    BinaryMetrics metrics;
    metrics.Add(scored.predictions, scored.labels);
    EXPECT_NEAR(metrics.Auc().value_or(-1), AucOfAllPairs(scored), 1e-12);
  }
}

TEST(BinaryMetrics, MergedPartsGiveTheWholesFiguresEvenWhenCoarsened) {
  const Scored scored = Draw(1, 5000, 1000000);
  BinaryMetrics whole(1024);
  BinaryMetrics merged(1024);
  whole.Add(scored.predictions, scored.labels);
  for (const auto& [first, count] : {std::pair{0, 10}, {10, 4000}, {4010, 0}, {4010, 990}}) {
    BinaryMetrics part(1024);
    part.Add(std::span(scored.predictions).subspan(first, count),
             std::span(scored.labels).subspan(first, count));
    Must(merged.Merge(part.State()));
  }
  EXPECT_GT(merged.State().dropped_bits(), 0);
  EXPECT_EQ(merged.weight(), 5000);
  EXPECT_EQ(merged.Auc(), whole.Auc());
  EXPECT_NEAR(merged.Auc().value_or(-1), AucOfAllPairs(scored), 1e-4);
  EXPECT_NEAR(merged.LogLoss().value_or(-1), whole.LogLoss().value_or(1), 1e-12);
}

TEST(BinaryMetrics, RawScoresHaveAnAucAndNoLogLoss) {
  Scored scored = Draw(2, 3000, 100000);
  for (float& p : scored.predictions) p = std::log(p / (1 - p));
  std::ranges::copy(std::array{-0.0F, 0.0F, -0.0F, 0.0F, INFINITY, -INFINITY},
                    scored.predictions.begin());
  std::ranges::copy(std::array{1, 0, 1, 0, 1, 0}, scored.labels.begin());
  for (const auto& [bins, error] : {std::pair{4096, 1e-12}, {1024, 1e-4}}) {
    BinaryMetrics part(bins);
    BinaryMetrics merged(bins);
    part.Add(scored.predictions, scored.labels);
    Must(merged.Merge(part.State()));
    EXPECT_NEAR(merged.Auc().value_or(-1), AucOfAllPairs(scored), error);
    EXPECT_EQ(merged.LogLoss(), std::nullopt);
  }
}

TEST(BinaryMetrics, WhatIsUndefinedIsNotMadeUp) {
  BinaryMetrics metrics;
  EXPECT_EQ(metrics.LogLoss(), std::nullopt);
  metrics.Add(std::array{0.5F, 0.25F}, std::array{1.0F, 1.0F});
  EXPECT_EQ(metrics.Auc(), std::nullopt);
  EXPECT_NEAR(metrics.LogLoss().value_or(-1), std::log(8) / 2, 1e-12);
  metrics.Add(std::array{NAN}, std::array{0.0F});
  EXPECT_EQ(metrics.Auc(), std::nullopt);
}

}  // namespace
}  // namespace oarlock
