#include "metrics/group_auc.h"

#include "base/random.h"
#include "metrics/binary_metrics.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

struct Row {
  uint64_t group;
  float prediction;
  bool positive;
};

std::vector<Row> Draw(size_t count) {
  Random random({count});
  std::vector<Row> rows;
  while (rows.size() < count) {
    const float p = static_cast<float>(random.Below(8)) / 8;
    rows.push_back({Mix64(1 + random.Below(300)), p, random.Uniform(0, 1) < p});
  }
  return rows;
}

// Of the groups with at least `zero_bits` low bits of zero.
double GroupByGroup(const std::vector<Row>& rows, int zero_bits) {
  std::map<uint64_t, BinaryMetrics> groups;
  for (const Row& row : rows) {
    const float label = row.positive ? 1 : 0;
    if (row.group % (1U << zero_bits) == 0)
      groups[row.group].Add({&row.prediction, 1}, {&label, 1});
  }
  double sum = 0;
  double weights = 0;
  for (const auto& [group, metrics] : groups) {
    const double weight = metrics.Auc() ? metrics.weight() : 0;
    sum += weight * metrics.Auc().value_or(0);
    weights += weight;
  }
  return sum / weights;
}

TEST(GroupAuc, MergedPartsGiveTheWholesFigureEvenPastTheLimit) {
  const std::vector<Row> rows = Draw(3000);
  for (const size_t most_rows : {3000, 500}) {
    GroupAuc whole(most_rows);
    std::vector<GroupAuc> parts(3, GroupAuc(most_rows));
    for (size_t i = 0; i < rows.size(); ++i) {
      for (GroupAuc* auc : {&whole, &parts[i < 100 ? 0 : 1 + i % 2]})
        auc->Add(rows[i].group, rows[i].prediction, rows[i].positive);
    }
    GroupAuc merged(most_rows);
    for (const GroupAuc& part : parts) Must(merged.Merge(part.State()));
    const pb::GroupAucState state = merged.State();
    EXPECT_LE(state.groups_size(), most_rows);
    EXPECT_EQ(state.dropped_bits() > 0, most_rows < rows.size());
    EXPECT_EQ(merged.Value(), whole.Value());
    EXPECT_NEAR(merged.Value().value_or(-1), GroupByGroup(rows, state.dropped_bits()), 1e-12);
  }
}

TEST(GroupAuc, OnlyTheOrderOfTheScoresCounts) {
  const std::array raw = {-INFINITY, -3.0F, -0.5F, -0.0F, 0.5F, 3.0F, 1e30F, INFINITY};
  GroupAuc probabilities;
  GroupAuc scores;
  int turn = 0;
  for (const auto& [group, prediction, positive] : Draw(3000)) {
    probabilities.Add(group, prediction, positive);
    const float score = raw[static_cast<size_t>(prediction * 8)];
    scores.Add(group, score == 0 && ++turn % 2 == 0 ? 0.0F : score, positive);
  }
  GroupAuc merged;
  Must(merged.Merge(scores.State()));
  EXPECT_EQ(scores.Value(), probabilities.Value());
  EXPECT_EQ(merged.Value(), probabilities.Value());
}

TEST(ExactSum, DoesNotDependOnTheOrderOfItsTerms) {
  Random random({1});
  std::vector<double> terms(1000);
  for (double& term : terms)
    term = std::ldexp(random.Uniform(-1, 1), static_cast<int>(random.Below(60)) - 20);
  ExactSum whole;
  long double expected = 0;
  for (const double term : terms) {
    whole.Add(term);
    expected += term;
  }
  random.Shuffle(std::span(terms));
  ExactSum negatives;
  ExactSum merged;
  for (const double term : terms) (term < 0 ? negatives : merged).Add(term);
  merged.Merge(negatives.State());
  EXPECT_EQ(merged.value(), whole.value());
  EXPECT_NEAR(whole.value(), static_cast<double>(expected), 1e-2);
}

}  // namespace
}  // namespace oarlock
