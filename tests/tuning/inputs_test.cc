#include <cmath>
#include <numeric>
#include <set>

#include "data/features/piecewise.h"
#include "data/order/lanes.h"
#include "data/order/shard_sample.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

std::vector<float> Inputs(const std::vector<double>& boundaries, double x) {
  std::vector<float> inputs;
  AppendPiecewise(boundaries, x, inputs);
  return inputs;
}

TEST(PiecewiseTest, EachRampRisesOverItsStretchAndNowhereElse) {
  const std::vector<double> boundaries = {0, 10, 1000};
  EXPECT_THAT(Inputs(boundaries, -HUGE_VAL), ElementsAre(-0.75, -0.25, 0));
  EXPECT_THAT(Inputs(boundaries, 5), ElementsAre(-0.25, -0.25, 0));
  EXPECT_THAT(Inputs(boundaries, 505), ElementsAre(0.25, 0.25, 0));
  EXPECT_THAT(Inputs(boundaries, 1e300), ElementsAre(0.25, 0.75, 0));
  EXPECT_THAT(Inputs(boundaries, NAN), ElementsAre(0, 0, 1));
  EXPECT_THAT(Inputs({-1e308, 1e308}, 0), ElementsAre(0, 0));
  EXPECT_THAT(Inputs({3}, 7), ElementsAre(0));
}

TEST(PiecewiseTest, ASpikeStandsAloneAndLeavesTheOtherStretchesToTheRest) {
  std::vector<double> numbers(9000, 0);
  for (int i = 1; i <= 1000; ++i) numbers.push_back(i);
  const std::vector<double> boundaries = FitBoundaries(numbers, 11);
  ASSERT_THAT(boundaries, testing::SizeIs(12));
  EXPECT_EQ(boundaries[0], 0);
  EXPECT_EQ(boundaries[1], 1);
  for (size_t i = 2; i < boundaries.size(); ++i)
    EXPECT_NEAR(boundaries[i] - boundaries[i - 1], 100, 10);
  EXPECT_THAT(FitBoundaries({}, 16), ElementsAre(0));
}

TEST(PiecewiseTest, ANumberThatSeemsConstantKeepsRoomForOthers) {
  EXPECT_THAT(BoundariesAround(0, 4), ElementsAre(-10, -1, 0, 1, 10));
  EXPECT_THAT(BoundariesAround(-3, 1), ElementsAre(-6, -3, 0));
  for (const double number : {0.0, 5e-324, 1e18, -1.7e308}) {
    const std::vector<double> boundaries = BoundariesAround(number, 16);
    EXPECT_GT(boundaries.size(), 1);
    EXPECT_TRUE(std::isfinite(boundaries.front()) && std::isfinite(boundaries.back()));
  }
}

std::vector<pb::FileIndex> RandomFiles(Random& random) {
  std::vector<pb::FileIndex> files(1 + random.Below(3));
  for (pb::FileIndex& file : files) {
    for (uint64_t left = 1 + random.Below(30); left > 0; --left) {
      pb::Shard& shard = *file.add_shards();
      shard.set_locator("somewhere");
      shard.set_first_row(file.file().rows());
      shard.set_rows(static_cast<int32_t>(1 + random.Below(40)));
      file.mutable_file()->set_rows(shard.first_row() + shard.rows());
    }
  }
  return files;
}

TEST(SlicesTest, AnEpochHasEveryRowOnce) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    Random random({seed});
    pb::TrainConfig train;
    train.set_seed(seed);
    train.set_lanes(static_cast<int>(1 + random.Below(7)));
    train.set_slices(static_cast<int>(1 + random.Below(20)));
    Dealer dealer(RandomFiles(random), train);
    std::multiset<std::pair<int, int64_t>> rows;
    std::vector<int32_t> order;
    for (int lane = 0; lane < train.lanes(); ++lane) {
      for (const pb::Piece& piece : dealer.Deal(3, lane, 0, SIZE_MAX)) {
        OrderRows(train, 3, piece, order);
        for (int i = piece.begin(); i < piece.end(); ++i)
          rows.emplace(piece.file(), piece.shard().first_row() + order.at(i));
      }
    }
    EXPECT_EQ(rows.size(), dealer.rows());
    EXPECT_EQ(std::ranges::adjacent_find(rows), rows.end());
  }
}

TEST(SpreadShardsTest, KeepsBothEndsAndNoMoreThanItMay) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    Random random({seed});
    const std::vector<pb::FileIndex> files = RandomFiles(random);
    const std::vector<pb::FileIndex> kept = SpreadShards(files, {}, 5);
    int shards = 0;
    for (const pb::FileIndex& file : kept) shards += file.shards_size();
    EXPECT_LE(shards, 5);
    EXPECT_EQ(kept.front().shards().at(0).first_row(), 0);
    ASSERT_FALSE(kept.back().shards().empty());
    EXPECT_EQ(kept.back().shards().rbegin()->first_row(),
              files.back().shards().rbegin()->first_row());
  }
}

}  // namespace
}  // namespace oarlock
