#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/random.h"
#include "checkpoint/part.h"
#include "checkpoint/store.h"
#include "kernels/registry.h"
#include "preflight/preflight.h"
#include "tests/sim/cluster.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

constexpr Faults kRough = {.lost = 0.002F,
                           .repeated = 0.05F,
                           .crash = 0.002F,
                           .freeze = 0.001F,
                           .power_cut = 0.0002F,
                           .resize = 0.0015F};

// Of each test. OARLOCK_SEEDS=FIRST:END runs others, and OARLOCK_SIM_LOG names a file for the log.
std::pair<uint64_t, uint64_t> Seeds() {
  const char* text = std::getenv("OARLOCK_SEEDS");
  if (text == nullptr) return {0, 75};
  return {std::stoull(text), std::stoull(std::strchr(text, ':') + 1)};
}

class SimulationTest : public testing::Test {
 protected:
  static constexpr int kRows = 240;
  static constexpr int kBatch = 12;
  static constexpr int kGoodRows = 228;
  static constexpr int kDays = 4;  // That the same rows are also cut into.
  static constexpr std::string_view kHeader = "y,n,id,a,b\n";

  static bool IsBad(int row) { return row % 20 == 7; }

  void SetUp() override {
    const char* log = std::getenv("OARLOCK_SIM_LOG");
    Must(LogToFile(log != nullptr ? log : "/dev/null"));
    Random random({1});
    std::string rows(kHeader);
    for (int i = 0; i < kRows; ++i) {
      rows += Cat(IsBad(i) ? 5 : i % 2, ",", i, ",", i, ",", random.Below(30), ",", random.Below(5),
                  "\n");
    }
    dir_.Write("rows.csv", rows);
    for (size_t day = 0, begin = kHeader.size(); day < kDays; ++day) {
      size_t end = begin;
      for (int row = 0; row < kRows / kDays; ++row) end = rows.find('\n', end) + 1;
      dir_.Write(Cat("day", day, ".csv"), Cat(kHeader, rows.substr(begin, end - begin)));
      begin = end;
    }
    job_file_ = dir_.Write("job.yaml", Cat(R"(
      data: {train: rows.csv, eval: rows.csv, label: y, dense: n, sparse: [id, a, b], max_bad_rows: 100%}
      model: {embedding_dim: 2, hidden: 3}
      checkpoint: {every_steps: 4, every_seconds: 0.3, keep: 1}
      recovery: {silence_seconds: 1, grace_seconds: 6}
      train: {epochs: 2, lanes: 5, batch_size: )",
                                           kBatch, "}"));
  }

  MasterConfig Config(const std::vector<std::string>& settings, const Sizes& sizes) {
    LocalStorage storage;
    const JobRequest request{job_file_, settings, dir_.path() + "/out", sizes.trainers,
                             sizes.pservers};
    return Must(Preflight(request, BuiltinOps(), storage)).config;
  }

  // Runs each seed, and checks what holds in every mode.
  void ForEachSeed(const std::vector<std::string>& settings, Faults faults,
                   const std::function<void(const Outcome&)>& check) {
    MasterConfig config = Config(settings, {2, 1});
    for (auto [seed, end] = Seeds(); seed < end && !HasFailure(); ++seed) {
      SCOPED_TRACE(Cat("OARLOCK_SEEDS=", seed, ":", seed + 1));
      config.sizes = {faults.resize_trainers ? static_cast<int>(1 + seed % 4) : 2,
                      static_cast<int>(1 + seed % 3)};
      const Outcome outcome = SimulateJob(config, seed, faults);
      ASSERT_TRUE(outcome.error.ok()) << outcome.error;
      const auto summary = nlohmann::json::parse(outcome.summary);
      EXPECT_EQ(summary["state"], "finished");
      const pb::Job& decided =
          config.job.train().has_epochs() ? config.job : outcome.checkpoint.job();
      EXPECT_EQ(summary["rows_trained"], decided.train().epochs() * kGoodRows);
      const bool is_by_time = config.job.data().has_eval_time();
      EXPECT_EQ(summary["table_rows"], outcome.weights.size());
      EXPECT_EQ(summary["eval"]["rows"], is_by_time ? kGoodRows / 4 : kGoodRows);
      EXPECT_EQ(summary["rows_rejected"], kRows - kGoodRows);
      EXPECT_THAT(outcome.checkpoint.damaged_manifests(), testing::IsEmpty());
      ExpectEachBadRowListed(outcome.rejected, is_by_time ? 1 : 2);
      check(outcome);
      for (const pb::Recovery& recovery : outcome.checkpoint.recoveries())
        recovered_.insert(recovery.role());
      increments_ += outcome.checkpoint.parts().rbegin()->layer() > 0 ? 1 : 0;
    }
    if (Seeds().second - Seeds().first < 50 || HasFailure()) return;
    EXPECT_EQ(recovered_.size(), 3);
    EXPECT_GT(increments_, 0);
  }

  // Once from training, and once more from an evaluation of the same files.
  static void ExpectEachBadRowListed(const std::string& rejected, int times) {
    std::multiset<int> rows;
    std::istringstream lines(rejected);
    for (std::string line; std::getline(lines, line);) {
      const char day = line[line.find(".csv") - 1];
      rows.insert(std::stoi(line.substr(line.find('\t'))) - 2 +
                  (day == 's' ? 0 : (day - '0') * kRows / kDays));
    }
    for (int row = 0; row < kRows; ++row) EXPECT_EQ(rows.count(row), IsBad(row) ? times : 0) << row;
  }

  void ExpectTheCalmModel(const std::vector<std::string>& settings, Faults faults) {
    const Outcome calm = SimulateJob(Config(settings, {2, 1}), 0, {});
    Must(calm.error);
    ForEachSeed(settings, faults, [&](const Outcome& rough) {
      EXPECT_EQ(ModelDigest(rough.checkpoint), ModelDigest(calm.checkpoint));
      EXPECT_TRUE(rough.weights == calm.weights);
      EXPECT_EQ(ModelDigest(Served(rough.checkpoint)), ModelDigest(Served(calm.checkpoint)));
      EXPECT_EQ(rough.checkpoint.verdicts().rate_factor(),
                calm.checkpoint.verdicts().rate_factor());
      EXPECT_EQ(Curves(rough), Curves(calm));
      EXPECT_EQ(nlohmann::json::parse(rough.summary)["partitions"],
                nlohmann::json::parse(calm.summary)["partitions"]);
    });
  }

  static std::string Curves(const Outcome& outcome) {
    std::string curves;
    std::istringstream lines(outcome.metrics);
    for (std::string line; std::getline(lines, line);) {
      auto point = nlohmann::json::parse(line);
      curves +=
          Cat(point["step"].dump(), " ", point["loss"].dump(), " ", point["auc"].dump(), "\n");
    }
    EXPECT_NE(curves, "");
    return curves;
  }

  // Nothing but a row's own weight moves, and that only when the row is trained. So the weights
  // tell how often each was, and in a step of how many rows, whatever the order of the steps.
  void ExpectEachRowOnce(std::vector<std::string> settings) {
    settings.insert(settings.end(),
                    {"data.sparse=[{name: id, raw: true}]", "data.dense=[]", "model.type=lr",
                     "model.init_stddev=0", "optimizer.dense={type: sgd, lr: 0}",
                     "optimizer.sparse={type: sgd, lr: 1}", "train.epochs=1"});
    Faults faults = kRough;
    faults.resize_trainers = true;
    const Outcome calm = SimulateJob(Config(settings, {1, 1}), 0, {});
    ASSERT_EQ(calm.weights.size(), kGoodRows);
    for (const auto& [row, weight] : calm.weights) {
      const double step_rows = (static_cast<double>(row % 2) - 0.5) / weight;
      ASSERT_NEAR(step_rows, std::clamp<double>(std::round(step_rows), kBatch - 3, kBatch), 1e-4);
    }
    ForEachSeed(settings, faults, [&](const Outcome& rough) {
      EXPECT_TRUE(rough.weights == calm.weights);
      const auto staleness = nlohmann::json::parse(rough.summary)["staleness"];
      EXPECT_TRUE(staleness.is_null() || staleness["max"] <= 1) << staleness;
    });
  }

  TempDir dir_;
  std::string job_file_;
  std::set<pb::Role> recovered_;
  int increments_ = 0;
};

TEST_F(SimulationTest, SeededFaultsAndOtherPserversLeaveTheSameBits) {
  ExpectTheCalmModel({}, kRough);
}

TEST_F(SimulationTest, SeededFaultsLeaveTheSameBitsWhenTheJobTunesItself) {
  ExpectTheCalmModel({"train.tune=true"}, kRough);
}

TEST_F(SimulationTest, SeededFaultsLeaveTheSameBitsWhenTheJobRunsATrial) {
  ExpectTheCalmModel({"train.epochs=null"}, kRough);
}

TEST_F(SimulationTest, SeededFaultsLeaveTheSameBitsWhenTheLatestRowsAreHeldOut) {
  ExpectTheCalmModel({"data.eval=null", "data.eval_fraction=0.25", "data.eval_time=n",
                      "evaluation.keep_best=true", "evaluation.every_epochs=2"},
                     kRough);
}

TEST_F(SimulationTest, SeededFaultsAndOtherTrainersLeaveTheSameBitsWhenExact) {
  Faults faults = kRough;
  faults.resize_trainers = true;
  ExpectTheCalmModel({"train.exact=true"}, faults);
}

TEST_F(SimulationTest, SeededFaultsLeaveTheSameBitsWhileRowsAreAdmittedAndEvicted) {
  const std::vector<std::string> settings = {
      "tables={precision: bf16, wire: bf16, memory: 120KiB, when_full: evict, admit_after: 2, "
      "max_idle_steps: 21}",
      "checkpoint.every_steps=2"};
  ExpectTheCalmModel(settings, kRough);
}

TEST_F(SimulationTest, SeededFaultsLeaveTheSameVerdictsAndBestModel) {
  Faults faults = kRough;
  faults.resize_trainers = true;
  // No evaluation after the first improves, so each lowers the rates.
  const std::vector<std::string> settings = {
      "train={exact: true, log_steps: 3}", "model={dropout: 0.2, batch_norm: true}",
      "optimizer={dense: {clip_norm: 0.1}, sparse: {decay: 0.01}}",
      "schedule={warmup_steps: 3, decay: cosine, plateau_factor: 0.5}",
      "evaluation={every_steps: 9, keep_best: true, min_delta: 1}"};
  const pb::Verdicts calm = SimulateJob(Config(settings, {1, 1}), 0, {}).checkpoint.verdicts();
  ASSERT_EQ(calm.best().progress().step(), 9);
  ASSERT_EQ(calm.rate_factor(), 0.125);
  ExpectTheCalmModel(settings, faults);
}

TEST_F(SimulationTest, SeededFaultsLeaveTheSameBitsAndRecordsOverPartitions) {
  Faults faults = kRough;
  faults.resize_trainers = true;
  ExpectTheCalmModel({"data={order: by_partition, train: 'day{0..3}.csv'}", "train.exact=true",
                      "schedule.plateau_factor=0.5", "evaluation={every_epochs: 4, min_delta: 1}"},
                     faults);
}

TEST_F(SimulationTest, SeededFaultsTrainEachRowOfEachPartitionOnceWhenAsync) {
  ExpectEachRowOnce({"data={order: by_partition, train: 'day{0..3}.csv'}", "train.mode=async",
                     "train.max_staleness=1"});
}

TEST_F(SimulationTest, SeededFaultsAndScalingTrainEachRowOnce) { ExpectEachRowOnce({}); }

TEST_F(SimulationTest, SeededFaultsAndScalingTrainEachRowOnceWhenAsync) {
  ExpectEachRowOnce({"train.mode=async", "train.max_staleness=1"});
}

TEST_F(SimulationTest, SeededFaultsLeaveTheStepAtWhichFullTablesStopTheJob) {
  const MasterConfig config = Config({"tables.memory=128KiB"}, {2, 2});
  const Status calm = SimulateJob(config, 0, {}).error;
  ASSERT_THAT(calm, Fails(StatusCode::kResourceExhausted, "is saved"));
  for (auto [seed, end] = Seeds(); seed < end; ++seed)
    ASSERT_EQ(SimulateJob(config, seed, kRough).error, calm) << seed;
}

TEST_F(SimulationTest, OneSeedGivesOneHistory) {
  const auto history = [&] {
    return SimulateJob(Config({}, {2, 2}), 3, {.lost = 0.005F, .crash = 0.001F}).summary;
  };
  const std::string first = history();
  EXPECT_THAT(first, testing::HasSubstr("stall_seconds"));
  EXPECT_EQ(history(), first);
}

TEST_F(SimulationTest, AJobThatCannotGetOnEndsWithTheCause) {
  EXPECT_THAT(SimulateJob(Config({}, {2, 2}), 1, {.lost = 0.3F}).error,
              Fails(StatusCode::kUnavailable, "keeps failing"));
}

}  // namespace
}  // namespace oarlock
