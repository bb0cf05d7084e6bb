#include "tuning/folds.h"

#include <set>

#include "base/random.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

struct Row {
  uint64_t user;
  uint64_t item;
  bool label;
};

// How many of the first fold's held-out rows have the features of a row that it trains.
int Leaks(const std::vector<Row>& all) {
  LoadedRows rows;
  rows.batch.Clear(2);
  for (const Row& row : all) {
    rows.batch.origins.emplace_back();
    rows.batch.labels.push_back(row.label ? 1 : 0);
    rows.batch.sparse[0].keys.push_back(row.user);
    rows.batch.sparse[1].keys.push_back(row.item);
  }
  const Fold fold = FoldsOf(rows, 1).at(0);
  EXPECT_EQ(fold.held.size(), all.size() / 5);
  EXPECT_EQ(fold.held.size() + fold.trained.size(), all.size());
  std::set<std::pair<uint64_t, uint64_t>> trained;
  for (const uint32_t row : fold.trained) trained.emplace(all[row].user, all[row].item);
  return static_cast<int>(std::ranges::count_if(
      fold.held, [&](uint32_t row) { return trained.contains({all[row].user, all[row].item}); }));
}

TEST(FoldsTest, CopiesOfARowStayTogether) {
  Random random({1});
  std::vector<Row> rows;
  for (int i = 0; i < 1000; ++i) {
    const Row row{random.Below(1000), random.Below(1000), i % 5 == 0};
    rows.insert(rows.end(), row.label ? 4 : 1, row);
  }
  EXPECT_LT(Leaks(rows), 4);
}

TEST(FoldsTest, RowsThatMatchByChanceAreSplit) {
  Random random({2});
  std::vector<Row> rows;
  for (int i = 0; i < 1000; ++i) {
    const uint64_t user = random.Below(10);
    rows.push_back({user, random.Below(5), user < 5});
  }
  EXPECT_EQ(Leaks(rows), 200);
}

TEST(FoldsTest, RepeatedEventsWithLabelsOfTheirOwnAreSplit) {
  Random random({3});
  std::vector<Row> rows;
  rows.reserve(1000);
  for (uint64_t i = 0; i < 1000; ++i) rows.push_back({i % 100, i % 100, random.Below(2) == 0});
  EXPECT_EQ(Leaks(rows), 200);
}

}  // namespace
}  // namespace oarlock
