#include "master/ledger.h"

#include <set>

#include "base/random.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

TEST(BatchSet, AgreesWithAPlainSet) {
  Random random({1});
  BatchSet runs;
  std::set<int64_t> plain;
  for (int round = 0; round < 2000; ++round) {
    const auto batch = static_cast<int64_t>(random.Below(60));
    if (plain.insert(batch).second) runs.Add(batch, batch + 1);
    if (round % 7 == 0) {
      const pb::Batches taken = runs.TakeFirst(3);
      ASSERT_EQ(taken.begin(), *plain.begin());
      for (int64_t i = taken.begin(); i < taken.end(); ++i) ASSERT_EQ(plain.erase(i), 1);
    }
    ASSERT_EQ(runs.size(), plain.size());
    const BatchSet rest = runs.Complement(batch);
    size_t starts = 0;
    for (int64_t i = 0; i < 60; ++i) {
      ASSERT_EQ(runs.Contains(i), plain.contains(i));
      ASSERT_EQ(rest.Contains(i), i < batch && !plain.contains(i));
      starts += plain.contains(i) && !plain.contains(i - 1) ? 1 : 0;
    }
    ASSERT_EQ(runs.runs().size(), starts);
  }
}

class LedgerTest : public testing::Test {
 protected:
  struct Push {
    int sender = 0;
    int64_t attempt = 0;
    int64_t batch = 0;
    int64_t pulled_steps = 0;
    bool open = true;
  };

  std::optional<int64_t> Commit(const Push& push) {
    pb::CommitRequest request;
    request.set_attempt(push.attempt);
    request.set_batch(push.batch);
    request.set_pulled_steps(push.pulled_steps);
    return ledger_.Commit(request, push.sender, /*most_stale=*/1, push.open, is_new_);
  }

  std::vector<int64_t> LeaseAll() {
    std::vector<int64_t> batches;
    for (;;) {
      const pb::Batches lease = ledger_.Lease(/*sender=*/0, /*senders=*/2);
      if (lease.begin() == lease.end()) return batches;
      for (int64_t batch = lease.begin(); batch < lease.end(); ++batch) batches.push_back(batch);
    }
  }

  Ledger ledger_;
  bool is_new_ = false;
};

TEST_F(LedgerTest, ARepeatedCommitGetsTheSameStepAndABatchBecomesOnlyOne) {
  EXPECT_EQ(Commit({.batch = 5}), 0);
  EXPECT_TRUE(is_new_);
  EXPECT_EQ(Commit({.batch = 5}), 0);
  EXPECT_FALSE(is_new_);
  EXPECT_EQ(Commit({.sender = 1, .batch = 5}), std::nullopt);
  EXPECT_EQ(Commit({.sender = 1, .attempt = 1, .batch = 2}), 1);
}

TEST_F(LedgerTest, ARefusedPushStaysRefused) {
  EXPECT_EQ(Commit({.open = false}), std::nullopt);
  EXPECT_EQ(Commit({.open = true}), std::nullopt);
  EXPECT_EQ(Commit({.attempt = 1}), 0);
}

TEST_F(LedgerTest, TheBatchOfAStalePushIsLeasedAgain) {
  ledger_.StartRound(3);
  ASSERT_THAT(LeaseAll(), testing::ElementsAre(0, 1, 2));
  EXPECT_EQ(Commit({.batch = 0}), 0);
  EXPECT_EQ(Commit({.sender = 1, .batch = 1}), 1);
  EXPECT_EQ(Commit({.sender = 2, .batch = 2}), std::nullopt);
  EXPECT_FALSE(ledger_.HasAll(3));
  EXPECT_THAT(LeaseAll(), testing::ElementsAre(2));
  EXPECT_EQ(Commit({.sender = 2, .attempt = 1, .batch = 2, .pulled_steps = 2}), 2);
  EXPECT_TRUE(ledger_.HasAll(3));
  EXPECT_EQ(ledger_.staleness().most, 1);
  EXPECT_EQ(ledger_.staleness().recomputed, 1);
}

TEST_F(LedgerTest, AfterARestoreOnlyTheBatchesThatTheCheckpointLacksAreLeased) {
  Commit({.batch = 1});
  Commit({.sender = 1, .batch = 3});
  pb::Manifest manifest;
  ledger_.Store(manifest);
  ASSERT_EQ(Commit({.sender = 2, .batch = 0, .pulled_steps = 2}), 2);
  ledger_.Restore(manifest);
  ledger_.StartRound(5);
  EXPECT_THAT(LeaseAll(), testing::ElementsAre(0, 2, 4));
}

}  // namespace
}  // namespace oarlock
