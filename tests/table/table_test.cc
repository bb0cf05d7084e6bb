#include "table/table.h"

#include <map>
#include <set>

#include "proto/job.pb.h"
#include "table/key_set.h"
#include "table/tablet.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using Keys = std::vector<uint64_t>;
using Missing = Table::Missing;

class TableTest : public testing::Test {
 protected:
  static Optimizer UnitSgd() {
    pb::OptimizerConfig config;
    config.set_type("sgd");
    config.set_lr(1);
    return Must(Optimizer::Create(config));
  }

  std::vector<float> Read(const Table& table, const Keys& keys, Missing missing) {
    std::vector<float> weights(keys.size() * table.width());
    rows_.resize(keys.size());
    Must(table.ReadRows(keys, missing, weights, rows_, pool_));
    std::vector<uint32_t> found(keys.size(), 7);
    Must(table.FindRows(keys, found, pool_));
    EXPECT_TRUE(found == rows_);
    return weights;
  }

  void Subtract(Table& table, const Keys& keys, const std::vector<float>& gradients) {
    Read(table, keys, Missing::kZeros);
    Must(table.Apply(UnitSgd().ForStep(0, 1), keys, std::vector<uint32_t>(keys.size(), 9), rows_,
                     gradients, pool_));
  }

  ThreadPool pool_{3};
  std::vector<uint32_t> rows_;
};

TEST_F(TableTest, ARowPaysThePenaltyOfTheStepsThatItMissed) {
  pb::OptimizerConfig config;
  config.set_type("sgd");
  config.set_lr(1);
  config.set_table_l2(0.125);
  Table table("t", 1, Must(Optimizer::Create(config)), 1, 0);
  const auto step = [&](uint64_t key, float gradient) {
    Read(table, {key}, Missing::kZeros);
    Must(table.Apply(table.optimizer().ForStep(table.steps(), 1), Keys{key},
                     std::vector<uint32_t>{9}, rows_, std::vector{gradient}, pool_));
  };
  step(1, -8);
  step(2, 0);
  step(2, 0);
  EXPECT_EQ(Read(table, {1}, Missing::kZeros)[0], 8);
  step(1, 0);
  EXPECT_EQ(Read(table, {1}, Missing::kZeros)[0], 8 - 3 * 0.125 * 8);
}

TEST_F(TableTest, AgreesWithAMapAsItGrows) {
  Table table("t", 1, UnitSgd(), 1, 0);
  std::map<uint64_t, float> expected;
  Random random({1});
  for (int step = 0; step < 60; ++step) {
    std::set<uint64_t> distinct;
    for (int i = 0; i < 4000; ++i) distinct.insert(random.Below(150000) << 40);
    const Keys keys(distinct.begin(), distinct.end());
    std::vector<float> gradients(keys.size());
    for (size_t i = 0; i < keys.size(); ++i)
      expected[keys[i]] -= gradients[i] = random.Uniform(-1, 1);
    Subtract(table, keys, gradients);
  }
  std::map<uint64_t, float> stored;
  for (int tablet = 0; tablet < kTablets; ++tablet) {
    table.rows().ForEach(tablet, [&](const char* bytes) {
      EXPECT_EQ(TabletOf(RowRecord::Key(bytes)), tablet);
      EXPECT_EQ(RowRecord::Feature(bytes), 9);
      stored[RowRecord::Key(bytes)] = *RowRecord::Values(bytes);
    });
  }
  EXPECT_TRUE(stored == expected);
  EXPECT_EQ(table.rows().size(), expected.size());
}

TEST_F(TableTest, KeysWithOneTabletAndTagKeepTheirOwnRows) {
  // The inverse of Mix64, to make keys whose mixes differ only in the middle bits.
  const auto unmix = [](uint64_t x) {
    x = (x ^ x >> 31 ^ x >> 62) * 0x319642B2D24D8EC3;
    x = (x ^ x >> 27 ^ x >> 54) * 0x96DE1B173F119089;
    return x ^ x >> 30 ^ x >> 60;
  };
  Keys keys;
  for (uint64_t i = 1; i <= 4; ++i) keys.push_back(unmix(i << 32 | 0xFFFFFFFF));
  ASSERT_EQ(Mix64(keys[1]), 0x2FFFFFFFF);
  Table table("t", 1, UnitSgd(), 1, 0);
  Subtract(table, {keys[0], keys[1], keys[2]}, {1, 2, 3});
  EXPECT_THAT(Read(table, keys, Missing::kZeros), testing::ElementsAre(-1, -2, -3, 0));
}

TEST_F(TableTest, AReadMakesNoRowAndShowsTheWeightsThatARowWillStartWith) {
  Table table("t", 17, UnitSgd(), 1, 0.01F);
  const Keys keys = {0, uint64_t{1} << 32, (uint64_t{1} << 53) + 1, uint64_t{1} << 63, UINT64_MAX};
  const std::vector<float> first = Read(table, keys, Missing::kFirstWeights);
  EXPECT_THAT(Read(table, keys, Missing::kZeros), testing::Each(0));
  EXPECT_EQ(table.rows().size(), 0);
  Subtract(table, keys, std::vector<float>(first.size()));
  EXPECT_EQ(table.rows().size(), 5);
  EXPECT_EQ(Read(table, keys, Missing::kZeros), first);
  EXPECT_NE(Read(Table("t", 17, UnitSgd(), 2, 0.01F), keys, Missing::kFirstWeights), first);
  EXPECT_NE(Read(Table("u", 17, UnitSgd(), 1, 0.01F), keys, Missing::kFirstWeights), first);
}

TEST(RowInit, IsNormalWithUnrelatedElements) {
  const RowInit init(1, "t", 2);
  constexpr int kRows = 50000;
  double sum = 0;
  double squares = 0;
  double fourths = 0;
  double neighbours = 0;
  for (uint64_t key = 0; key < kRows; ++key) {
    std::array<float, 10> row{};
    init.Fill(key, row.size(), row.data());
    for (size_t i = 0; i < row.size(); ++i) {
      sum += row[i];
      squares += std::pow(row[i], 2);
      fourths += std::pow(row[i], 4);
      neighbours += row[i] * row[(i + 1) % row.size()];
    }
  }
  const double count = kRows * 10;
  EXPECT_NEAR(sum / count, 0, 0.01);
  EXPECT_NEAR(squares / count, 4, 0.03);
  EXPECT_NEAR(fourths / count, 48, 1);
  EXPECT_NEAR(neighbours / count, 0, 0.03);
}

TEST(KeySet, NumbersKeysAsTheyFirstCome) {
  KeySet set;
  Random random({2});
  for (size_t count = 0; count < 600; ++count) {
    set.Reset(count);
    const uint64_t kinds = 1 + random.Below(2 * count + 1);
    Keys keys(count);
    for (uint64_t& key : keys) key = random.Below(kinds) << (count % 54);
    Keys distinct;
    Keys expected;
    for (const uint64_t key : keys) {
      expected.push_back(std::ranges::find(distinct, key) - distinct.begin());
      if (expected.back() == distinct.size()) distinct.push_back(key);
    }
    const size_t cut = random.Below(count + 1);
    set.Number(std::span(keys).first(cut));
    set.Number(std::span(keys).subspan(cut));
    ASSERT_EQ(keys, expected);
    ASSERT_TRUE(std::ranges::equal(set.keys(), distinct));
  }
}

}  // namespace
}  // namespace oarlock
