#include <google/protobuf/text_format.h>

#include "engine/gpu_replica.h"
#include "engine/input_planner.h"
#include "models/zoo.h"
#include "tests/gpu/gpu_test.h"
#include "tests/support/program_run.h"

namespace oarlock {
namespace {

constexpr int kKeys = 40;  // Of each feature.
constexpr int kFeatures = 3;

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
  void SetUp() override {
    GpuTest::SetUp();
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(R"(
      data { dense {name: "m"} dense {name: "n"}
             sparse {name: "a"} sparse {name: "b"} sparse {name: "c" split: "|"} }
      model { embedding_dim: 4 }
      optimizer { dense {type: "adam" lr: 0.003 epsilon: 1e-4} })",
                                                              manifest_.mutable_job()));
    UseNetwork({12, 7});
  }

  void UseNetwork(const std::vector<int>& hidden) {
    pb::Job& job = *manifest_.mutable_job();
    job.mutable_model()->mutable_hidden()->Assign(hidden.begin(), hidden.end());
    *manifest_.mutable_model() = Must(BuildModel(ops_, job));
    plan_ = Must(PlanModel(ops_, manifest_.model(), job.data()));
  }

  // With no GPUs, on the CPU. With `nccl`, the GPUs must be distinct.
  void Start(int gpus, bool nccl = false, Precision precision = Precision::kFp32) {
    Stop();
    LocalStorage storage;
    DenseState dense = Must(DenseState::Load(ops_, plan_, storage, "", manifest_));
    std::vector<std::unique_ptr<Gpu>> opened(gpus);
    std::vector<int> ordinals(gpus);
    for (int i = 0; i < gpus; ++i) opened[i] = Open(ordinals[i] = i, precision);
    replica_ = Must(gpus == 0 ? MakeCpuReplica(&ops_, &plan_, std::move(dense), &pool_)
                              : MakeGpuReplica(&ops_, &plan_, std::move(dense), std::move(opened),
                                               /*bucket_floats=*/20));
    const Group group{.timeout_seconds = 60,
                      .set = [](const std::string&, const std::string&) { return OkStatus(); },
                      .gpus = gpus,
                      .step_seconds = 60,
                      .wanted = [] { return OkStatus(); }};
    collective_ = Must(nccl ? module_->ConnectNccl(group, ordinals) : ConnectGloo(group, ""));
    Random random({1});
    trained_ = {.table = RandomFloats(random, {kFeatures * kKeys, kWidth}).floats};
    for (float& weight : trained_.table) weight /= 10;
  }

  void Stop() {
    collective_.reset();
    replica_.reset();
  }

  void TearDown() override {
    Stop();
    GpuTest::TearDown();
  }

  StepInput Input(uint64_t seed, int rows) {
    Random random({seed});
    StepInput input;
    InputPlanner planner(&plan_, 1);
    Batch& batch = planner.part(0);
    batch.origins.resize(rows);
    batch.dense = RandomFloats(random, {rows, 2}).floats;
    for (int feature = 0; feature < kFeatures; ++feature) {
      const bool is_list = feature == 2;
      const Value ids = RandomIds(random, rows, kKeys, 1, is_list ? 3 : 1);
      SparseValues& values = batch.sparse.emplace_back();
      for (const int64_t id : ids.ints) values.keys.push_back(feature * kKeys + id);
      if (is_list) values.offsets = ids.offsets;
    }
    for (const uint64_t key : batch.sparse[0].keys) batch.labels.push_back(key % 3 == 0 ? 1 : 0);
    planner.Number(0);
    planner.Join(pool_, input);
    return input;
  }

  float& Weight(const StepInput& input, size_t i) {
    return trained_.table[input.tables[0].keys[i / kWidth] * kWidth + i % kWidth];
  }

  Status Pull(const StepInput& input) {
    OARLOCK_TRY(replica_->Prepare(input));
    const std::span<float> rows = replica_->rows(0);
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = Weight(input, i);
    return OkStatus();
  }

  Status Step(const StepInput& input) {
    OARLOCK_TRY(Pull(input));
    const size_t rows = input.batch.rows();
    OARLOCK_ASSIGN(const bool finite, replica_->Backward(input, {0, rows}, collective_.get()));
    const std::span<float> gradients = replica_->row_gradients(0);
    for (size_t i = 0; i < gradients.size(); ++i) Weight(input, i) -= 0.02F * gradients[i];
    const bool pause = rows % 2 == 1;
    OARLOCK_ASSIGN(const StepTotals totals, replica_->Reduce(*collective_, pause));
    if (!finite || !totals.finite || totals.pause != pause ||
        std::cmp_not_equal(totals.rows, rows)) {
      return absl::InternalError("the totals are wrong");
    }
    if (rows == 0) return OkStatus();
    trained_.losses.push_back(static_cast<float>(totals.loss_sum / static_cast<double>(rows)));
    const Optimizer optimizer = Must(Optimizer::Create(manifest_.job().optimizer().dense()));
    return replica_->Apply(optimizer.ForStep(std::ssize(trained_.losses) - 1, totals.rows));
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
      OARLOCK_TRY(replica_->Predict(input, {0, input.batch.rows()}, trained_.predictions));
    }
    OARLOCK_ASSIGN(const DenseState* dense, replica_->Dense());
    trained_.weights = dense->weights;
    trained_.weights.insert(trained_.weights.end(), dense->state.begin(), dense->state.end());
    return trained_;
  }

  Trained TrainOn(int gpus, bool nccl = false, Precision precision = Precision::kFp32) {
    Start(gpus, nccl, precision);
    return Must(Train());
  }

  static constexpr int kWidth = 5;
  static constexpr double kMostGap = 2e-5;

  pb::Manifest manifest_;
  ModelPlan plan_;
  ThreadPool pool_{1};
  std::unique_ptr<Replica> replica_;
  std::unique_ptr<Collective> collective_;
  Trained trained_;
};

TEST_P(GpuReplica, TrainsDeepFmToTheCpusResult) {
  // The passes fuse a narrow first layer with the lookups, and leave a wide one.
  for (const std::vector<int>& hidden : {std::vector{12, 7}, {129}}) {
    Stop();
    UseNetwork(hidden);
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

TEST_P(GpuReplica, FindsTheRowThatIsNotFinite) {
  for (const int gpus : {1, 2}) {
    Start(gpus);
    StepInput input = Input(1, 20);
    input.batch.dense[2 * 13] = INFINITY;
    Must(Pull(input));
    EXPECT_FALSE(Must(replica_->Backward(input, {0, 20}, collective_.get())));
    EXPECT_FALSE(Must(replica_->Reduce(*collective_, false)).finite);
    for (size_t row = 0; row < 20; ++row) {
      EXPECT_EQ(Must(replica_->Backward(input, {row, row + 1}, nullptr)), row != 13) << row;
    }
  }
}

using EmulatedReplica = GpuReplica;

TEST_P(EmulatedReplica, TheOrderInWhichStreamsRunChangesNothing) {
  for (const bool nccl : {false, true}) {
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
    return Must(replica_->Dense())->weights;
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
  // After both GPUs' uploads come their first buckets.
  EXPECT_TRUE(goes_wrong(2, 2));
}

TEST_P(EmulatedReplica, ASteadyStepAllocatesNothingAndWaitsOnlyForItsResults) {
  Start(1);
  for (int step = 0; step < 3; ++step) Must(Step(Input(step, 200)));
  emulator_->host_waits = 0;
  emulator_->allocations = 0;
  for (int step = 0; step < 10; ++step) Must(Step(Input(step, 200 - step)));
  EXPECT_EQ(emulator_->host_waits, 2 * 10);
  EXPECT_EQ(emulator_->allocations, 0);
}

TEST_P(EmulatedReplica, TheAllReduceBeginsDuringTheBackwardPass) {
  Start(2, /*nccl=*/true);
  const StepInput input = Input(1, 40);
  Must(Pull(input));
  emulator_->launches = 0;
  emulator_->launches_at_all_reduce = -1;
  Must(replica_->Backward(input, {0, 40}, collective_.get()));
  EXPECT_GT(emulator_->launches_at_all_reduce, 0);
  EXPECT_LT(emulator_->launches_at_all_reduce, emulator_->launches * 2 / 3);
  Must(replica_->Reduce(*collective_, false));
}

OARLOCK_GPU_SUITE(GpuReplica);
OARLOCK_EMULATED_SUITE(EmulatedReplica);

}  // namespace
}  // namespace oarlock
