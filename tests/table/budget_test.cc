#include "table/budget.h"

#include <map>
#include <set>

#include "proto/job.pb.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using Keys = std::vector<uint64_t>;

class BudgetTest : public testing::Test {
 protected:
  Table& AddTable(RowPolicy policy, int width = 1) {
    pb::OptimizerConfig config;
    config.set_type("sgd");
    config.set_lr(1);
    policy.tracks_use = true;
    return *tables_.emplace_back(std::make_unique<Table>(
        Cat("t", tables_.size()), width, Must(Optimizer::Create(config)), 1, 0.01F, policy));
  }

  // Takes 1 from each weight of `table`. Returns the weights that the step saw.
  std::vector<float> Step(const Keys& keys, size_t table = 0) {
    std::vector<float> seen;
    for (size_t t = 0; t < tables_.size(); ++t) {
      const Keys own = t == table ? keys : Keys();
      std::vector<float> weights(own.size() * tables_[t]->width());
      std::vector<uint32_t> rows(own.size());
      Must(tables_[t]->ReadRows(own, Table::Missing::kFirstWeights, weights, rows, pool_));
      Must(tables_[t]->Apply(tables_[t]->optimizer().ForStep(0, 1), own,
                             std::vector<uint32_t>(own.size()), rows,
                             std::vector<float>(weights.size(), 1), pool_));
      if (t == table) seen = weights;
    }
    budget_.Enforce(tables_, pool_);
    return seen;
  }

  void Allow(int64_t rows_in_tablet, bool evicts = true) {
    budget_ = Budget(kTablets * rows_in_tablet * Budget::BytesOf(tables_[0]->layout()), evicts);
  }

  // In rising order.
  static Keys KeysOfOneTablet(size_t count) {
    Keys keys;
    for (uint64_t key = 0; keys.size() < count; ++key) {
      if (TabletOf(key) == 5) keys.push_back(key);
    }
    return keys;
  }

  static Keys Held(const RecordSet& set) {
    Keys keys;
    for (int tablet = 0; tablet < kTablets; ++tablet)
      set.ForEach(tablet, [&](const char* record) { keys.push_back(RowRecord::Key(record)); });
    std::ranges::sort(keys);
    return keys;
  }

  ThreadPool pool_{2};
  Tables tables_;
  Budget budget_;
};

TEST_F(BudgetTest, AKeyGetsItsRowInItsNthStepAndIsZeroBefore) {
  const Table& table = AddTable({.admit_after = 3});
  EXPECT_EQ(Step({7})[0], 0);
  EXPECT_THAT(Step({7, 8}), testing::Each(0));
  EXPECT_EQ(table.rows().size(), 0);
  const float first = Step({7})[0];
  EXPECT_NE(first, 0);
  EXPECT_EQ(Held(table.rows()), Keys{7});
  EXPECT_EQ(Held(*table.sightings()), Keys{8});
  EXPECT_EQ(table.layout().Use(table.rows()[1]).steps, 3);
  EXPECT_EQ(Step({7})[0], first - 1);
}

TEST_F(BudgetTest, AnIdleKeyGoesWithinAnEighthMoreThanTheLimit) {
  constexpr int kLimit = 24;
  const Table& table = AddTable({.admit_after = 2, .max_idle_steps = kLimit});
  std::map<uint64_t, int> last;
  Random random({1});
  for (int step = 0; step < 100; ++step) {
    std::set<uint64_t> keys;
    for (int i = 0; i < 30; ++i) last[*keys.insert(random.Below(900)).first] = step;
    Step({keys.begin(), keys.end()});
    for (const auto& [key, seen] : last) {
      const bool is_held = table.rows().Find(key) != 0 || table.sightings()->Find(key) != 0;
      ASSERT_TRUE(is_held ? step - seen < kLimit + kLimit / 8 : step - seen >= kLimit) << key;
    }
  }
  EXPECT_GT(table.rows().size(), 0);
  EXPECT_LT(table.rows().size() + table.sightings()->size(), last.size());
}

TEST_F(BudgetTest, TheLeastUsedGoFirstThenTheLongestIdleThenTheLowestKeys) {
  const Table& table = AddTable({});
  Allow(4);
  const Keys k = KeysOfOneTablet(7);
  Step({k[0], k[6]});
  Step({k[0], k[1], k[2]});
  EXPECT_EQ(table.rows().size(), 4);
  Step({k[3]});
  EXPECT_EQ(Held(table.rows()), (Keys{k[0], k[2], k[3]}));
  EXPECT_FALSE(budget_.IsFull(tables_));
}

TEST_F(BudgetTest, WithEvictionOffAFullTabletLosesNothing) {
  const Table& table = AddTable({});
  Allow(4, /*evicts=*/false);
  Step(KeysOfOneTablet(4));
  EXPECT_FALSE(budget_.IsFull(tables_));
  Step(KeysOfOneTablet(5));
  EXPECT_TRUE(budget_.IsFull(tables_));
  EXPECT_EQ(table.rows().size(), 5);
}

TEST_F(BudgetTest, TablesShareATabletAndFrozenRowsStay) {
  Table& frozen = AddTable({});
  frozen.Freeze();
  const Table& other = AddTable({});
  Allow(32);
  Step(KeysOfOneTablet(40), 1);
  EXPECT_EQ(other.rows().size(), 30);
  Step(KeysOfOneTablet(16), 0);
  EXPECT_EQ(other.rows().size(), 15);
  EXPECT_FALSE(budget_.IsFull(tables_));
  Step(KeysOfOneTablet(29), 0);
  EXPECT_TRUE(budget_.IsFull(tables_));
  EXPECT_EQ(frozen.rows().size(), 29);
  EXPECT_EQ(other.rows().size(), 15);
}

TEST_F(BudgetTest, AFullTableStillAdmitsAndSightingsDoNotCrowdItOut) {
  const Table& table = AddTable({.admit_after = 2});
  Allow(64);
  const Keys keys = KeysOfOneTablet(400);
  for (int i = 0; i < 2; ++i) Step({keys.begin(), keys.begin() + 60});
  Step({keys.begin() + 60, keys.end() - 1});
  EXPECT_EQ(table.rows().size(), 44);
  Step({keys.back()});
  Step({keys.back()});
  EXPECT_NE(table.rows().Find(keys.back()), 0);
}

}  // namespace
}  // namespace oarlock
