#include "engine/step/step_reader.h"

#include <latch>
#include <mutex>
#include <numeric>

#include <google/protobuf/text_format.h>

#include "data/order/index.h"
#include "engine/plan/model_plan.h"
#include "proto/tablets.pb.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

// The reference is one LaneReader over all lanes, which knows nothing of threads or tables.
class StepReaderTest : public testing::Test {
 protected:
  StepReaderTest() {
    // Both raw features draw on the same keys, and the first table has them in the other order.
    OARLOCK_CHECK(google::protobuf::TextFormat::ParseFromString(R"(
        format: "csv" label: "y" weight: "w" group: "word" dense {name: "n" transform: TRANSFORM_NONE}
        sparse {name: "first" raw: true} sparse {name: "second" raw: true}
        sparse {name: "tags" split: "|" weighted: true} sparse {name: "word" keep_ids: true})",
                                                                &options_.data));
    plan_.feature_ids = {10, 11, 12, 13, 13};
    plan_.columns.table_features = {{1, 0, 2}, {4}};
    plan_.columns.copied_features = {3};
    options_.counts_missing = true;
  }

  void WriteRows(Random& random, int rows, int lanes, int batch) {
    std::string text = "y,w,n,first,second,tags,word\n";
    for (int row = 0; row < rows; ++row) {
      // A pool's urgent loops would read the first as zero.
      const std::array numbers = {"1e-40", "", "2.5", "bad"};
      text += Cat(random.Below(2), ",", random.Below(3), ",", numbers.at(random.Below(4)), ",",
                  random.Below(900), ",", random.Below(900), ",");
      for (uint64_t left = random.Below(4); left > 0; --left)
        text += Cat("t", random.Below(50), ":", left, "|");
      text += Cat(",w", random.Below(2000), "\n");
    }
    options_.train.set_lanes(lanes);
    options_.train.set_batch_size(batch);
    options_.epoch_rows = rows;
    options_.lanes.resize(lanes);
    std::iota(options_.lanes.begin(), options_.lanes.end(), 0);
    dealer_.emplace(std::vector{Must(IndexFile(storage_, dir_.Write("rows", text), options_.data))},
                    options_.train);
  }

  LaneReader::DealFunction Deals() {
    return [this](int64_t epoch, int lane, int64_t from_row) {
      const std::scoped_lock lock(mutex_);
      return dealer_->Deal(epoch, lane, from_row, 2);
    };
  }

  LaneReader::Options OptionsWith(IdSet* ids) const {
    LaneReader::Options options = options_;
    options.ids = ids;
    return options;
  }

  static void ExpectSameRows(const PackedBatch& got, const Batch& expected) {
    const auto lines = [](const auto& batch) {
      std::string text;
      for (const RowOrigin origin : batch.origins) text += Cat(origin.line, " ");
      for (const BadRow& row : batch.bad_rows)
        text += Cat(row.origin.line, " ", row.good_rows_before, row.reason);
      return text;
    };
    EXPECT_TRUE(lines(got) == lines(expected));
    EXPECT_TRUE(std::ranges::equal(got.labels, expected.labels));
    EXPECT_TRUE(std::ranges::equal(got.dense, expected.dense));
    EXPECT_TRUE(std::ranges::equal(got.weights, expected.weights));
    EXPECT_TRUE(std::ranges::equal(got.groups, expected.groups));
    EXPECT_TRUE(std::ranges::equal(got.row_seeds, expected.row_seeds));
    EXPECT_EQ(got.lane_ends, expected.lane_ends);
    EXPECT_EQ(got.missing_rows, expected.missing_rows);
    for (size_t i = 0; got.rows() > 0 && i < expected.sparse.size(); ++i) {
      EXPECT_TRUE(std::ranges::equal(got.sparse[i].offsets, expected.sparse[i].offsets));
      EXPECT_TRUE(std::ranges::equal(got.sparse[i].values, expected.sparse[i].values));
    }
    // No table has this feature, but only its copy.
    EXPECT_TRUE(std::ranges::equal(got.sparse[3].keys, expected.sparse[3].keys));
  }

  void ExpectSameKeys(const StepInput& got, size_t t, const Batch& expected,
                      const TabletMap& tablets) const {
    const TableKeys& table = got.tables[t];
    std::map<uint64_t, uint32_t> first_features;
    for (const int feature : plan_.columns.table_features[t]) {
      const std::vector<uint64_t>& keys = expected.sparse[std::min(feature, 3)].keys;
      const auto key_at = [&](uint64_t position) { return table.keys.at(position); };
      EXPECT_TRUE(std::ranges::equal(got.batch.sparse[feature].keys, keys, {}, key_at));
      for (const uint64_t key : keys) first_features.emplace(key, plan_.feature_ids[feature]);
    }
    ASSERT_EQ(table.keys.size(), first_features.size());
    ASSERT_EQ(table.owner_offsets.size(), tablets.pservers() + 1);
    for (size_t i = 0; i < table.keys.size(); ++i) {
      const int owner = tablets.OwnerOf(TabletOf(table.keys[i]));
      ASSERT_TRUE(i >= table.owner_offsets[owner] && i < table.owner_offsets[owner + 1]);
      ASSERT_EQ(table.features[i], first_features.at(table.keys[i]));
    }
  }

  TempDir dir_;
  LocalStorage storage_;
  LaneReader::Options options_;
  ModelPlan plan_;
  std::mutex mutex_;
  std::optional<Dealer> dealer_;
};

TEST_F(StepReaderTest, AnyThreadsAndPserversGiveTheRowsKeysAndIdsOfOneReader) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Random random({seed});
    const int threads = std::array{1, 2, 5, 16}[seed % 4];
    pb::TabletMap dealt = DealTablets(std::array{1, 2, 7}[seed % 3]);
    // A pserver's tablets need not be a run.
    if (seed >= 12)
      std::ranges::rotate(*dealt.mutable_owners(), dealt.mutable_owners()->begin() + 99);
    const TabletMap tablets = Must(TabletMap::Create(dealt));
    const auto batch = static_cast<int>(1 + random.Below(3500));
    // An epoch's last step has so few rows that some lanes have none.
    WriteRows(random, batch + static_cast<int>(1 + random.Below(5)),
              static_cast<int>(1 + random.Below(20)), batch);
    IdSet ids(4096);
    IdSet expected_ids(4096);
    ThreadPool pool(threads);
    StepReader reader(OptionsWith(&ids), &storage_, Deals(), &plan_, tablets, &pool);
    LaneReader reference(OptionsWith(&expected_ids), &storage_, Deals());
    StepInput input;
    Batch expected;
    for (const int64_t step : {1, 0, 1, 2}) {
      Must(reader.Read(step, input));
      reference.Seek(step);
      Must(reference.Next(expected));
      EXPECT_EQ(input.step, step);
      ExpectSameRows(input.batch, expected);
      for (const size_t t : {0, 1}) ExpectSameKeys(input, t, expected, tablets);
    }
    ASSERT_GT(expected_ids.size(), 0);
    const auto bytes = &pb::Ids::SerializeAsString;
    EXPECT_TRUE(std::ranges::equal(ids.chunks(), expected_ids.chunks(), {}, bytes, bytes));
  }
}

TEST_F(StepReaderTest, TwoLanesAreReadAtOnce) {
  Random random({1});
  WriteRows(random, 2048, 2, 2048);
  std::latch both_lanes(2);
  const auto deal = [&](int64_t epoch, int lane, int64_t from_row) {
    if (from_row == 0) both_lanes.arrive_and_wait();
    return Deals()(epoch, lane, from_row);
  };
  ThreadPool pool(2);
  StepInput input;
  Must(StepReader(options_, &storage_, deal, &plan_, TabletMap(), &pool).Read(0, input));
  EXPECT_EQ(input.batch.rows() + input.batch.bad_rows.size(), 2048);
}

TEST_F(StepReaderTest, TheErrorIsThatOfTheFirstLaneThatFailsAndNoLaterLaneWaitsForIt) {
  Random random({1});
  WriteRows(random, 8192, 8, 8192);
  for (const int threads : {1, 2, 4}) {
    std::atomic<int> failures = 0;
    const auto deal = [&](int64_t epoch, int lane,
                          int64_t from_row) -> StatusOr<std::vector<pb::Piece>> {
      if (lane < 2) return Deals()(epoch, lane, from_row);
      ++failures;
      return absl::UnavailableError(Cat("lane ", lane));
    };
    ThreadPool pool(threads);
    StepInput input;
    EXPECT_THAT(StepReader(options_, &storage_, deal, &plan_, TabletMap(), &pool).Read(0, input),
                Fails(StatusCode::kUnavailable, "lane 2"));
    EXPECT_LE(failures, threads);
  }
}

}  // namespace
}  // namespace oarlock
