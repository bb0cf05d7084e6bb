#include "engine/gpu/gpu_replica.h"
#include "tests/gpu/gpu_test.h"
#include "tests/support/small_model.h"

namespace oarlock {
namespace {

// All that a short training of deepfm leaves.
struct Trained {
  std::vector<float> losses;
  std::vector<float> table;
  std::vector<float> weights;
  std::vector<float> predictions;

  double GapTo(const Trained& other) const {
    return std::max({Gap(losses, other.losses), Gap(table, other.table),
                     Gap(weights, other.weights), Gap(predictions, other.predictions)});
  }
};

class GpuReplica : public GpuTest {
 protected:
  // With no GPUs, on the CPU. With `nccl`, the GPUs must be distinct.
  void Start(int gpus, bool nccl = false, Precision precision = Precision::kFp32) {
    Stop();
    model_.emplace(settings_);
    DenseState dense = model_->FirstDense();
    std::vector<std::unique_ptr<Gpu>> opened(gpus);
    std::vector<int> ordinals(gpus);
    for (int i = 0; i < gpus; ++i) opened[i] = Open(ordinals[i] = i, precision);
    replica_ =
        Must(gpus == 0 ? MakeCpuReplica(&ops_, &model_->plan(), std::move(dense), &pool_)
                       : MakeGpuReplica(&ops_, &model_->plan(), std::move(dense), std::move(opened),
                                        &pool_, exact_, /*bucket_floats=*/20));
    const Group group{.timeout_seconds = 60,
                      .set = [](const std::string&, const std::string&) { return OkStatus(); },
                      .gpus = gpus,
                      .step_seconds = 60,
                      .abort_seconds = 90,
                      .wanted = [] { return OkStatus(); }};
    collective_ = Must(nccl ? module_->ConnectNccl(group, ordinals) : ConnectGloo(group, ""));
    trained_ = {};
  }

  void Stop() {
    collective_.reset();
    replica_.reset();
  }

  void TearDown() override {
    Stop();
    GpuTest::TearDown();
  }

  StepInput Input(uint64_t seed, int rows) const {
    return model_->Input(seed, rows, /*lanes=*/5, pservers_);
  }

  Status Pull(const StepInput& input) { return model_->Pull(input, *replica_); }

  Status Step(const StepInput& input) {
    OARLOCK_TRY(Pull(input));
    const size_t rows = input.batch.rows();
    OARLOCK_ASSIGN(const bool finite, replica_->summer->Sum(input, {0, rows}, collective_.get()));
    const std::span<float> gradients = replica_->summer->row_gradients(0);
    for (size_t i = 0; i < gradients.size(); ++i) model_->Weight(input, i) -= 0.02F * gradients[i];
    const bool pause = rows % 2 == 1;
    OARLOCK_ASSIGN(const StepTotals totals, replica_->summer->AllReduce(*collective_, pause));
    if (!finite || !totals.finite || totals.pause != pause ||
        std::cmp_not_equal(totals.rows, rows)) {
      return absl::InternalError("the totals are wrong");
    }
    if (rows == 0) return OkStatus();
    trained_.losses.push_back(static_cast<float>(totals.loss_sum / static_cast<double>(rows)));
    const Optimizer optimizer = Must(Optimizer::Create(model_->job().optimizer().dense()));
    return replica_->dense->Apply(optimizer.ForStep(std::ssize(trained_.losses) - 1, totals.rows),
                                  replica_->summer->reduced());
  }

  // Its batches grow and shrink, down to fewer rows than GPUs, and to none.
  StatusOr<Trained> Train(int rounds = 4) {
    for (int step = 0; step < 6 * rounds; ++step) {
      const std::array rows = {33, 1, 0, 64, 2, 150 + 20 * step};
      OARLOCK_TRY(Step(Input(step, rows.at(step % 6))));
    }
    for (const int rows : {0, 1, 50}) {
      const StepInput input = Input(99, rows);
      OARLOCK_TRY(Pull(input));
      trained_.predictions.resize(rows);
      OARLOCK_TRY(replica_->runners->Predict(input, trained_.predictions));
    }
    OARLOCK_ASSIGN(const DenseState* dense, replica_->dense->Read());
    trained_.table = model_->table;
    trained_.weights = dense->weights;
    trained_.weights.insert(trained_.weights.end(), dense->state.begin(), dense->state.end());
    return trained_;
  }

  Trained TrainOn(int gpus, bool nccl = false, Precision precision = Precision::kFp32) {
    Start(gpus, nccl, precision);
    return Must(Train());
  }

  static constexpr double kMostGap = 2e-5;

  std::string settings_ = "hidden: [12, 7]";
  int pservers_ = 1;
  bool exact_ = false;  // On GPUs.
  std::optional<SmallModel> model_;
  ThreadPool pool_{1};
  std::unique_ptr<Replica> replica_;
  std::unique_ptr<Collective> collective_;
  Trained trained_;
};

TEST_P(GpuReplica, TrainsDeepFmToTheCpusResult) {
  // The passes fuse a narrow first layer with the lookups, and leave a wide one.
  for (const char* network : {"hidden: [12, 7]", "hidden: [129]"}) {
    settings_ = network;
    const Trained expected = TrainOn(0);
    ASSERT_LT(expected.losses.back(), 0.8 * expected.losses.front());
    for (const int gpus : {1, 2, 3}) EXPECT_LT(TrainOn(gpus).GapTo(expected), kMostGap) << gpus;
    EXPECT_LT(TrainOn(std::min(gpu_count_, 3), /*nccl=*/true).GapTo(expected), kMostGap);
  }
}

TEST_P(GpuReplica, EachPrecisionRepeatsBitForBitAndStaysNearFp32) {
  const Trained expected = TrainOn(0);
  for (const Precision precision : {Precision::kFp32, Precision::kTf32, Precision::kBf16}) {
    const Trained first = TrainOn(1, false, precision);
    EXPECT_EQ(TrainOn(1, false, precision).GapTo(first), 0);
    EXPECT_LT(Gap(first.losses, expected.losses), 0.01);
  }
}

// Pservers and reading threads both change the order of a step's keys.
TEST_P(GpuReplica, TheOrderOfKeysChangesNoBitEvenWhereOneKeyHasManyRows) {
  const auto train = [&](int pservers) {
    pservers_ = pservers;
    Start(1);
    for (int step = 0; step < 2; ++step) Must(Step(Input(step, 3000)));
    return model_->table;
  };
  EXPECT_TRUE(train(1) == train(3));
}

TEST_P(GpuReplica, LaneByLaneGivesTheCpusResult) {
  const Trained expected = TrainOn(0);
  exact_ = true;
  for (const int gpus : {1, 2}) EXPECT_LT(TrainOn(gpus).GapTo(expected), kMostGap) << gpus;
}

TEST_P(GpuReplica, ItsOwnDenseSumsReachTheHostWithNoCollective) {
  const auto sums_on = [&](int gpus) {
    Start(gpus);
    const StepInput input = Input(1, 40);
    Must(Pull(input));
    Must(replica_->summer->Sum(input, {0, 40}, nullptr));
    const std::span<float> sums = Must(replica_->summer->OwnDenseSums());
    EXPECT_EQ(StepTotals::Of(sums).rows, 40);
    return std::vector(sums.begin(), sums.end());
  };
  const std::vector<float> expected = sums_on(0);
  for (const int gpus : {1, 3}) EXPECT_LT(Gap(sums_on(gpus), expected), kMostGap) << gpus;
}

TEST_P(GpuReplica, FindsTheRowThatIsNotFinite) {
  for (const int gpus : {1, 2}) {
    Start(gpus);
    StepInput input = Input(1, 20);
    input.batch.dense[2 * 13] = INFINITY;
    Must(Pull(input));
    EXPECT_FALSE(Must(replica_->summer->Sum(input, {0, 20}, collective_.get())));
    EXPECT_FALSE(Must(replica_->summer->AllReduce(*collective_, false)).finite);
    for (size_t row = 0; row < 20; ++row) {
      EXPECT_EQ(Must(replica_->summer->Sum(input, {row, row + 1}, nullptr)), row != 13) << row;
    }
  }
}

using EmulatedReplica = GpuReplica;

TEST_P(EmulatedReplica, TheOrderInWhichStreamsRunChangesNothing) {
  for (const auto& [nccl, exact] : {std::pair{false, false}, {true, false}, {false, true}}) {
    exact_ = exact;
    const Trained expected = TrainOn(2, nccl);
    for (uint64_t seed = 1; seed <= 8; ++seed) {
      Stop();
      emulator_->seed = seed;
      EXPECT_EQ(TrainOn(2, nccl).GapTo(expected), 0) << "seed " << seed;
    }
  }
}

TEST_P(EmulatedReplica, AStepGoesWrongWithoutItsWaitsBetweenStreams) {
  const auto run = [&](int gpus, int64_t dropped) -> StatusOr<std::vector<float>> {
    Start(gpus, /*nccl=*/gpus > 1);
    Must(Step(Input(1, 40)));
    emulator_->stream_waits = 0;
    emulator_->dropped_stream_wait = dropped;
    const Status status = Step(Input(2, 39));
    emulator_->dropped_stream_wait = -1;
    OARLOCK_TRY(status);
    return Must(replica_->dense->Read())->weights;
  };
  const auto goes_wrong = [&](int gpus, int64_t dropped) {
    const std::vector<float> expected = Must(run(gpus, -1));
    for (uint64_t seed = 0; seed < 20; ++seed) {
      Stop();
      emulator_->seed = seed;
      if (run(gpus, dropped).value_or(std::vector<float>()) != expected) return true;
    }
    return false;
  };
  // The first wait is for the uploads, and with one GPU the last is for the step's totals.
  EXPECT_TRUE(goes_wrong(1, 0));
  Must(run(1, -1));
  EXPECT_TRUE(goes_wrong(1, emulator_->stream_waits - 1));
  // Two GPUs wait for each other's rows, then each for its copies, and then for its first bucket.
  for (int64_t wait = 0; wait < 5; ++wait) EXPECT_TRUE(goes_wrong(2, wait)) << wait;
}

TEST_P(EmulatedReplica, ASteadyStepAllocatesNothingAndWaitsOnlyForItsResults) {
  Start(1);
  // A reader packs its batches into the same few blocks.
  const std::array inputs = {Input(0, 200), Input(1, 195), Input(2, 190)};
  for (const StepInput& input : inputs) Must(Step(input));
  emulator_->host_waits = 0;
  emulator_->allocations = 0;
  for (int step = 0; step < 10; ++step) Must(Step(inputs.at(step % 3)));
  EXPECT_EQ(emulator_->host_waits, 2 * 10);
  EXPECT_EQ(emulator_->allocations, 0);
}

TEST_P(EmulatedReplica, EachPulledValueAndItsGradientCrossToAndFromTheHostOnce) {
  for (const int gpus : {1, 3}) {
    Start(gpus);
    const StepInput input = Input(1, 40);
    Must(Pull(input));
    emulator_->uploaded_bytes = 0;
    emulator_->downloaded_bytes = 0;
    Must(replica_->summer->Sum(input, {0, 40}, nullptr));
    EXPECT_EQ(emulator_->uploaded_bytes, replica_->runners->rows(0).size_bytes());
    // Each GPU also gives its loss and a flag.
    EXPECT_EQ(emulator_->downloaded_bytes,
              replica_->runners->rows(0).size_bytes() + gpus * 2 * sizeof(float));
  }
}

TEST_P(EmulatedReplica, ABatchGoesUpFromTheReadersMemoryWhichIsPinnedOnlyWhileInUse) {
  Start(1);
  const StepInput input = Input(1, 40);
  Must(Pull(input));
  // The emulator makes a copy only when it is waited for.
  input.batch.dense[0] = INFINITY;
  EXPECT_FALSE(Must(replica_->summer->Sum(input, {0, 40}, nullptr)));
  Must(Pull(Input(2, 40)));
  const int64_t objects = emulator_->live_objects;
  for (int step = 0; step < 5; ++step) Must(Pull(Input(2, 40)));
  EXPECT_EQ(emulator_->live_objects, objects);
}

TEST_P(EmulatedReplica, TheAllReduceBeginsDuringTheBackwardPass) {
  Start(2, /*nccl=*/true);
  const StepInput input = Input(1, 40);
  Must(Pull(input));
  emulator_->launches = 0;
  emulator_->launches_at_all_reduce = -1;
  Must(replica_->summer->Sum(input, {0, 40}, collective_.get()));
  EXPECT_GT(emulator_->launches_at_all_reduce, 0);
  EXPECT_LT(emulator_->launches_at_all_reduce, emulator_->launches * 2 / 3);
  Must(replica_->summer->AllReduce(*collective_, false));
}

OARLOCK_GPU_SUITE(GpuReplica);
OARLOCK_EMULATED_SUITE(EmulatedReplica);

}  // namespace
}  // namespace oarlock
