#include <array>
#include <cmath>

#include "base/random.h"
#include "tests/support/check.h"
#include "tuning/cross_search.h"
#include "tuning/ladder.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr int kRows = 6000;

std::vector<SearchColumn> Categories(Random& random, int columns, uint32_t values) {
  std::vector<SearchColumn> all(columns);
  for (SearchColumn& column : all) {
    column.values.count = values;
    for (int row = 0; row < kRows; ++row) column.values.of_row.push_back(random.Below(values));
  }
  return all;
}

SearchTarget Labels(Random& random, bool is_binary, auto effect_of) {
  SearchTarget target{.weights = std::vector<float>(kRows, 1), .is_binary = is_binary};
  for (int row = 0; row < kRows; ++row) {
    const float effect = effect_of(row);
    const bool is_positive = random.Uniform(0, 1) < 1 / (1 + std::exp(-effect));
    target.labels.push_back(is_binary ? static_cast<float>(is_positive)
                                      : effect / 2 + random.Uniform(-1.5, 1.5));
  }
  return target;
}

TEST(CrossSearchTest, FindsAParityThatNoSmallerCombinationShows) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    Random random({seed});
    const auto columns = Categories(random, 6, 4);
    const auto parity = [&](int row) {
      const auto of = [&](int column) { return columns[column].values.of_row[row]; };
      return (of(0) + of(2) + of(5)) % 2 == 0 ? 1.0F : -1.0F;
    };
    EXPECT_THAT(FindCombinations(columns, Labels(random, seed % 2 == 0, parity)),
                ElementsAre(Combination{0, 2, 5}));
  }
}

TEST(CrossSearchTest, FindsNothingInASumOfEffects) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    Random random({seed});
    const auto columns = Categories(random, 5, 6);
    const auto sum = [&](int row) {
      return static_cast<float>(columns[0].values.of_row[row] % 3 +
                                columns[1].values.of_row[row] % 2) -
             3;
    };
    EXPECT_THAT(FindCombinations(columns, Labels(random, seed % 2 == 0, sum)), IsEmpty());
  }
}

TEST(CrossSearchTest, FindsTheNumberWhoseSingleValuesMatter) {
  Random random({1});
  auto columns = Categories(random, 2, 100);
  for (SearchColumn& column : columns) {
    column.ranges.count = 25;
    for (const uint32_t value : column.values.of_row) column.ranges.of_row.push_back(value / 4);
  }
  const auto effect = [&](int row) {
    return static_cast<float>(columns[0].values.of_row[row]) / 50 -
           static_cast<float>(columns[1].values.of_row[row] % 2) * 2;
  };
  EXPECT_THAT(FindCombinations(columns, Labels(random, true, effect)), ElementsAre(Combination{1}));
}

// The loss is least at `best` epochs, and `lax_gain` lower with the lax penalty.
Rung ClimbTo(double best, double lax_gain = 0, int most_epochs = 64) {
  const auto loss = [&](Rung rung, double /*bar*/) -> StatusOr<double> {
    EXPECT_LE(rung.epochs, most_epochs);
    return 1 + std::pow(std::log2(rung.epochs / best), 2) - rung.laxness * lax_gain;
  };
  return Must(Climb({4, most_epochs, loss, [] { return 1; }}));
}

TEST(LadderTest, FindsTheLowestPointInBothDirections) {
  for (const int best : {1, 2, 3, 4, 6, 11, 20, 40}) EXPECT_EQ(ClimbTo(best).epochs, best);
  EXPECT_EQ(ClimbTo(500, 0, 20).epochs, 16);
}

TEST(LadderTest, TakesTheLaxPenaltyOnlyForAClearGain) {
  EXPECT_EQ(ClimbTo(8, 0.005).laxness, 0);
  EXPECT_EQ(ClimbTo(8, 0.05).laxness, 1);
}

TEST(LadderTest, RelaxesPastPenaltiesUnderWhichNothingIsLearned) {
  const auto loss = [](Rung rung, double) -> StatusOr<double> {
    const std::array by_laxness = {1.0, 1.0, 0.5 + std::abs(rung.epochs - 8) / 100.0, 0.6};
    return by_laxness.at(rung.laxness);
  };
  const Rung best = Must(Climb({4, 8, loss, [] { return 5; }}));
  EXPECT_EQ(best, (Rung{8, 2}));
}

TEST(LadderTest, RunsThatDivergeDecideNothing) {
  const auto loss = [](Rung, double) -> StatusOr<double> { return HUGE_VAL; };
  EXPECT_EQ(Must(Climb({4, 64, loss, [] { return 1; }})), Rung{4});
}

}  // namespace
}  // namespace oarlock
