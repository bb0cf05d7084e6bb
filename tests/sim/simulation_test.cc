#include "base/log.h"
#include "base/random.h"
#include "checkpoint/part.h"
#include "kernels/registry.h"
#include "launch/preflight.h"
#include "tests/sim/cluster.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

class SimulationTest : public testing::Test {
 protected:
  static constexpr int kGoodRows = 190;

  void SetUp() override {
    Must(LogToFile(dir_.path() + "/log"));
    Random random({1});
    std::string rows = "y,n,a,b\n";
    for (int i = 0; i < 200; ++i) {
      rows += Cat(i % 20 == 7 ? 5 : random.Below(2), ",", i, ",", random.Below(30), ",",
                  random.Below(5), "\n");
    }
    dir_.Write("rows.csv", rows);
    job_file_ = dir_.Write("job.yaml", R"(
      data: {train: rows.csv, eval: rows.csv, label: y, dense: n, sparse: [a, b]}
      model: {embedding_dim: 2, hidden: 3}
      train: {epochs: 2, batch_size: 24, lanes: 4}
      checkpoint: {every_steps: 5, every_seconds: 0.3}
      recovery: {silence_seconds: 1}
    )");
  }

  Outcome Run(int pservers, uint64_t seed, Faults faults) {
    out_ = Cat(dir_.path(), "/out", runs_++);
    const JobRequest request{job_file_, {}, out_, /*trainers=*/2, pservers};
    return SimulateJob(Must(Preflight(request, BuiltinOps(), storage_)).config, seed, faults);
  }

  TempDir dir_;
  LocalStorage storage_;
  std::string job_file_;
  std::string out_;
  int runs_ = 0;
};

TEST_F(SimulationTest, LostRepeatedAndLateMessagesAndCrashesLeaveTheSameModel) {
  const Outcome calm = Run(1, 0, {});
  Must(calm.error);
  ASSERT_EQ(calm.checkpoint.progress().rows_trained(), 2 * kGoodRows);
  std::set<pb::Role> recovered;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    const Outcome rough = Run(static_cast<int>(1 + seed % 3), seed,
                              {.lost = 0.002F, .repeated = 0.1F, .crash = 0.001F});
    ASSERT_TRUE(rough.error.ok()) << rough.error;
    EXPECT_EQ(ModelDigest(rough.checkpoint), ModelDigest(calm.checkpoint));
    EXPECT_EQ(rough.checkpoint.progress().rows_trained(), 2 * kGoodRows);
    // Ten bad rows from training, and the same ten from evaluation.
    EXPECT_EQ(std::ranges::count(Must(storage_.ReadAll(out_ + "/rejected.tsv")), '\n'), 20);
    for (const pb::Recovery& recovery : rough.checkpoint.recoveries())
      recovered.insert(recovery.role());
  }
  EXPECT_EQ(recovered.size(), 3);
}

TEST_F(SimulationTest, OneSeedGivesOneHistory) {
  const auto history = [&] {
    std::string text;
    const Outcome outcome = Run(2, 3, {.lost = 0.005F, .crash = 0.001F});
    for (const pb::Recovery& recovery : outcome.checkpoint.recoveries())
      text += recovery.ShortDebugString();
    return text;
  };
  const std::string first = history();
  EXPECT_NE(first, "");
  EXPECT_EQ(history(), first);
}

TEST_F(SimulationTest, AJobThatCannotGetOnEndsWithTheCause) {
  EXPECT_THAT(Run(2, 1, {.lost = 0.2F}).error, Fails(StatusCode::kUnavailable, "keeps failing"));
}

}  // namespace
}  // namespace oarlock
