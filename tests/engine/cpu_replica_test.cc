#include "tests/support/check.h"
#include "tests/support/small_model.h"

namespace oarlock {
namespace {

class CpuReplica : public testing::Test {
 protected:
  void Start(int threads, bool exact = false) {
    replica_.reset();
    pool_.emplace(threads);
    replica_ = Must(MakeCpuReplica(&ops_, &model_.plan(), model_.FirstDense(), &*pool_, exact));
  }

  // The dense gradients, and then the table's by key.
  StatusOr<std::vector<float>> Gradients(const StepInput& input) {
    SoloCollective alone;
    OARLOCK_TRY(model_.Pull(input, *replica_));
    OARLOCK_ASSIGN(const bool finite,
                   replica_->summer->Sum(input, {0, input.batch.rows()}, &alone));
    if (!finite) return absl::OutOfRangeError("not finite");
    EXPECT_EQ(Must(replica_->summer->AllReduce(alone, false)).rows, input.batch.rows());
    const std::span<const float> dense =
        Must(ReadOnHost(replica_->summer->reduced())).first(model_.plan().dense_floats());
    std::vector<float> all(dense.begin(), dense.end());
    all.resize(dense.size() + model_.table.size());
    const std::span<const float> rows = replica_->summer->row_gradients(0);
    for (size_t i = 0; i < rows.size(); ++i)
      all[dense.size() + (&model_.Weight(input, i) - model_.table.data())] = rows[i];
    return all;
  }

  // Of steps that grow and shrink, so that what one leaves behind would show in the next.
  std::vector<float> GradientsOfSteps(int pservers = 1) {
    std::vector<float> all;
    for (const int rows : {300, 3, 0, 2500, 40}) {
      const std::vector<float> step = Must(Gradients(model_.Input(rows, rows, 7, pservers)));
      all.insert(all.end(), step.begin(), step.end());
    }
    return all;
  }

  OpRegistry ops_ = BuiltinOps();
  SmallModel model_;
  std::optional<ThreadPool> pool_;
  std::unique_ptr<Replica> replica_;
};

TEST_F(CpuReplica, ThreadsChangeOnlyRoundingAndTheOrderOfKeysChangesNoBit) {
  Start(1);
  const std::vector<float> expected = GradientsOfSteps();
  for (const int threads : {2, 5}) {
    Start(threads);
    const std::vector<float> got = GradientsOfSteps();
    EXPECT_THAT(got, testing::Pointwise(testing::FloatNear(2e-3), expected));
    EXPECT_TRUE(GradientsOfSteps(/*pservers=*/3) == got);
  }
}

TEST_F(CpuReplica, InExactTrainingThreadsChangeNoBit) {
  Start(1, /*exact=*/true);
  const std::vector<float> expected = GradientsOfSteps();
  for (const int threads : {2, 3, 16}) {
    Start(threads, /*exact=*/true);
    EXPECT_TRUE(GradientsOfSteps() == expected) << threads;
  }
}

TEST_F(CpuReplica, OnlyTheRowsOfItsRangeCount) {
  SoloCollective alone;
  const StepInput input = model_.Input(1, 300, 7);
  for (const bool exact : {false, true}) {
    Start(2, exact);
    Must(model_.Pull(input, *replica_));
    Must(replica_->summer->Sum(input, {50, 120}, &alone));
    EXPECT_EQ(Must(replica_->summer->AllReduce(alone, false)).rows, 70);
  }
}

TEST_F(CpuReplica, AStepThatFailsOrIsNotFiniteLeavesNothingInTheNext) {
  for (const bool exact : {false, true}) {
    Start(3, exact);
    const std::vector<float> expected = GradientsOfSteps();
    const StepInput not_finite = model_.Input(1, 300, 7);
    not_finite.batch.dense.back() = INFINITY;
    EXPECT_THAT(Gradients(not_finite), Fails(StatusCode::kOutOfRange, "not finite"));
    EXPECT_TRUE(GradientsOfSteps() == expected);
    const StepInput broken = model_.Input(1, 300, 7);
    broken.batch.sparse[0].keys.front() = 1000000;
    EXPECT_THAT(Gradients(broken), IsMistake("id 1000000 is outside"));
    EXPECT_TRUE(GradientsOfSteps() == expected);
  }
}

}  // namespace
}  // namespace oarlock
