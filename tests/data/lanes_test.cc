#include <numeric>

#include "base/random.h"
#include "data/order/index.h"
#include "data/order/lane_reader.h"
#include "engine/plan/lane_tree.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using Ids = std::vector<uint64_t>;

// Files whose rows hold their own numbers, counted over all files, as raw keys.
class LanesTest : public testing::Test {
 protected:
  void SetUp() override {
    data_.set_format("csv");
    data_.add_label("y");
    data_.add_sparse()->set_name("id");
    data_.mutable_sparse(0)->set_raw(true);
  }

  void WriteFiles(const std::vector<int64_t>& sizes, const std::string& line_end = "\n") {
    files_.clear();
    rows_ = 0;
    for (const int64_t size : sizes) {
      std::string text = "y,id" + line_end;
      for (int64_t i = 0; i < size; ++i) text += Cat("1,", rows_++, line_end);
      files_.push_back(Must(IndexFile(storage_, dir_.Write(Cat(files_.size()), text), data_)));
    }
  }

  // The rows of each step from `start` on, as `trainers` read them.
  StatusOr<std::vector<Ids>> Steps(int trainers, const pb::Progress& start = {}) {
    Dealer dealer(files_, train_);
    std::vector<Ids> steps(TotalSteps(train_, rows_) - start.step());
    for (int trainer = 0; trainer < trainers; ++trainer) {
      std::vector<int> lanes;
      for (int lane = 0; lane < train_.lanes(); ++lane) {
        if (lane * trainers / train_.lanes() == trainer) lanes.push_back(lane);
      }
      LaneReader reader(
          {data_, {}, train_, rows_, lanes, start}, &storage_,
          [&](int64_t epoch, int lane, int64_t from) { return dealer.Deal(epoch, lane, from, 2); });
      Batch batch;
      for (Ids& step : steps) {
        OARLOCK_TRY(reader.Next(batch));
        step.insert(step.end(), batch.sparse[0].keys.begin(), batch.sparse[0].keys.end());
      }
    }
    return steps;
  }

  TempDir dir_;
  LocalStorage storage_;
  pb::DataConfig data_;
  pb::TrainConfig train_;
  std::vector<pb::FileIndex> files_;
  int64_t rows_ = 0;
};

TEST_F(LanesTest, EachRowComesOnceAnEpochInStepsThatDependOnlyOnTheSeed) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random({seed});
    std::vector<int64_t> sizes(1 + random.Below(4));
    for (int64_t& size : sizes) size = static_cast<int64_t>(random.Below(seed % 2 == 0 ? 4 : 400));
    ++sizes[0];
    WriteFiles(sizes);
    train_.set_epochs(2);
    train_.set_seed(seed);
    train_.set_shuffle(seed % 5 != 0);
    train_.set_lanes(static_cast<int>(1 + random.Below(17)));
    train_.set_batch_size(static_cast<int>(1 + random.Below(70)));
    const std::vector<Ids> steps = Must(Steps(1));

    Ids all(rows_);
    std::iota(all.begin(), all.end(), 0);
    Ids epoch;
    for (const Ids& step : steps) {
      ASSERT_EQ(std::ssize(step),
                std::min<int64_t>(train_.batch_size(), rows_ - std::ssize(epoch)));
      epoch.insert(epoch.end(), step.begin(), step.end());
      if (std::ssize(epoch) < rows_) continue;
      std::ranges::sort(epoch);
      ASSERT_EQ(std::exchange(epoch, {}), all);
    }
    EXPECT_THAT(epoch, testing::IsEmpty());

    WriteFiles(sizes, "\r\n\n");
    pb::Progress start;
    for (uint64_t skip = random.Below(steps.size()); skip > 0; --skip)
      AdvancePosition(train_, rows_, start);
    const auto trainers = static_cast<int>(1 + random.Below(train_.lanes()));
    ASSERT_EQ(Must(Steps(trainers, start)), std::vector(steps.begin() + start.step(), steps.end()));
  }
}

TEST_F(LanesTest, SortedRowsAreMixedAndEachEpochAnew) {
  WriteFiles({20000});
  train_.set_epochs(2);
  const std::vector<Ids> steps = Must(Steps(1));
  std::set<uint64_t> tenths;
  for (const uint64_t id : steps[0]) tenths.insert(id / 2000);
  EXPECT_GE(tenths.size(), 8);
  EXPECT_FALSE(std::is_sorted(steps[0].begin(), steps[0].begin() + 8));
  EXPECT_NE(steps[0], steps[steps.size() / 2]);
}

TEST_F(LanesTest, ShardsFollowTheRowCountAlone) {
  for (const auto& [rows, shard_rows] : {std::pair{16384, 16}, {16385, 32}, {70000, 128}}) {
    WriteFiles({rows});
    EXPECT_EQ(files_[0].shards_size(), (rows + shard_rows - 1) / shard_rows);
    EXPECT_EQ(files_[0].shards(5).first_row(), 5 * shard_rows);
    Must(Steps(1));
  }
}

TEST_F(LanesTest, AFileThatChangesUnderTheReaderIsNoticed) {
  WriteFiles({3});
  dir_.Write("0", "y,id\n1,0\n0,1\n1,2\n");
  EXPECT_THAT(Steps(1), IsMistake("has changed under the job"));
}

TEST_F(LanesTest, TheCacheServesUntilTheFileChanges) {
  WriteFiles({150000});
  const std::string path = files_[0].file().path();
  const std::string cache = dir_.path() + "/cache";
  const auto index = [&](const StillWanted& on_scan) {
    return IndexFile(storage_, path, data_, {.cache_dir = cache, .wanted = on_scan});
  };
  const auto refuse = [] { return absl::AbortedError("scanned"); };
  Must(index(OkStatus));
  EXPECT_EQ(Must(index(refuse)).SerializeAsString(), files_[0].SerializeAsString());
  dir_.Write("cache/" + Must(storage_.List(cache)).at(0), "junk");
  EXPECT_FALSE(index(refuse).ok());
  Must(index(OkStatus));
  // Read by other names, the same file's header is a row.
  pb::DataConfig renamed = data_;
  renamed.set_label(0, "a");
  renamed.mutable_sparse(0)->set_name("b");
  for (const char* name : {"a", "b"}) renamed.add_columns(name);
  EXPECT_EQ(Must(IndexFile(storage_, path, renamed, {.cache_dir = cache})).file().rows(), 150001);
  WriteFiles({150001});
  EXPECT_EQ(Must(index(OkStatus)).file().rows(), 150001);
}

TEST(LaneTree, EveryCutIntoBranchesSumsTheLanesInOneOrder) {
  const auto expression = [](const std::vector<int>& branches, const auto& self,
                             int first) -> std::string {
    std::vector<std::string> terms;
    for (const int lanes : branches) {
      terms.push_back(lanes == 1 ? Cat(first) : self(Branches(lanes, 2), self, first));
      first += lanes;
    }
    for (const auto& [to, from] : TreeOrder(branches))
      terms[to] = Cat("(", terms[to], "+", terms[from], ")");
    return terms[0];
  };
  EXPECT_EQ(expression({5}, expression, 0), "(((0+1)+2)+(3+4))");
  for (int lanes = 1; lanes <= 40; ++lanes) {
    for (int most = 1; most <= lanes + 1; ++most) {
      const std::vector<int> branches = Branches(lanes, most);
      ASSERT_EQ(branches.size(), std::min(lanes, most));
      ASSERT_EQ(expression(branches, expression, 0), expression({lanes}, expression, 0));
    }
  }
}

}  // namespace
}  // namespace oarlock
