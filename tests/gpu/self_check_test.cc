#include "engine/gpu/self_check.h"

#include <absl/cleanup/cleanup.h>

#include "engine/gpu/gpu_replica.h"
#include "tests/gpu/gpu_test.h"
#include "tests/support/small_model.h"

namespace oarlock {
namespace {

constexpr std::array kPrecisions = {Precision::kFp32, Precision::kTf32, Precision::kBf16};

// Multiplies an op's first output of floats by `factor`. One that is all zeros is raised instead.
Status Spoil(const OpContext& op, float factor) {
  for (const auto& slot : op.outputs) {
    for (const Tensor* output : slot) {
      if (output == nullptr || output->type != DataType::kFloat32) continue;
      std::vector<float> values(output->size());
      OARLOCK_TRY(op.device->Download(values.data(), output->data, output->bytes()));
      const bool is_zero = std::ranges::count(values, 0.0F) == std::ssize(values);
      for (float& value : values) value = is_zero ? factor - 1 : value * factor;
      return op.device->Upload(output->data, values.data(), output->bytes());
    }
  }
  return OkStatus();
}

// Has the logits of a model pass through an array on their way to the loss.
void AddArray(const OpRegistry& ops, SmallModel& model) {
  pb::ProgramDesc program = model.manifest().model().main();
  pb::BlockDesc& block = *program.mutable_blocks(0);
  *block.add_vars() = MakeVar("array", {.kind = VarKind::kTensorArray});
  for (pb::OpDesc op : std::exchange(*block.mutable_ops(), {})) {
    if (op.type() == "sigmoid_cross_entropy_with_logits") {
      const Attrs zero = {{"shape", std::vector<int64_t>{1}},
                          {"dtype", static_cast<int32_t>(DataType::kInt64)}};
      for (const pb::OpDesc& added :
           {MakeOp("fill_constant", {}, {{"Out", {"i"}}}, zero),
            MakeOp("write_to_array", {{"X", Arguments(op, "X")}, {"I", {"i"}}},
                   {{"Out", {"array"}}}),
            MakeOp("read_from_array", {{"X", {"array"}}, {"I", {"i"}}}, {{"Out", {"read"}}})}) {
        Must(AppendOp(ops, added, block));
      }
      op = MakeOp(op.type(), {{"X", {"read"}}, {"Label", Arguments(op, "Label")}},
                  {{"Out", Arguments(op, "Out")}});
    }
    *block.add_ops() = op;
  }
  model.Replace(program);
}

class GpuSelfCheck : public GpuTest {
 protected:
  using Wrapper = std::function<std::unique_ptr<GradientSummer>(std::unique_ptr<GradientSummer>)>;

  Kernel& KernelOf(const std::string& type) {
    return const_cast<OpDef*>(Must(ops_.Find(type)))->kernels.find(Gpu::kKind)->second;
  }

  // While the result lives, the GPU's kernel of that op is wrong.
  [[nodiscard]] auto Plant(const std::string& type, float factor) {
    const Kernel right = KernelOf(type);
    KernelOf(type) = [=](const OpContext& op) -> Status {
      OARLOCK_TRY(right(op));
      return Spoil(op, factor);
    };
    return absl::Cleanup([=, this] { KernelOf(type) = right; });
  }

  std::unique_ptr<Replica> Checked(const SmallModel& model, Precision precision, int gpus = 1,
                                   const Wrapper& wrap = std::identity()) {
    std::vector<std::unique_ptr<Gpu>> opened(gpus);
    for (int i = 0; i < gpus; ++i) opened[i] = Open(i, precision);
    const std::vector<Gpu*> pointers = PointersTo(opened);
    auto replica =
        Must(MakeGpuReplica(&ops_, &model.plan(), model.FirstDense(), std::move(opened), &pool_));
    replica->summer = wrap(std::move(replica->summer));
    AddSelfCheck(&ops_, &model.plan(), pointers, precision, *replica);
    return replica;
  }

  static Status Step(SmallModel& model, Replica& replica, const StepInput& input) {
    SoloCollective alone;
    OARLOCK_TRY(model.Pull(input, replica));
    OARLOCK_ASSIGN(const bool finite, replica.summer->Sum(input, {0, input.batch.rows()}, &alone));
    OARLOCK_ASSIGN(const StepTotals totals, replica.summer->AllReduce(alone, false));
    if (!finite) return absl::OutOfRangeError("not finite");
    EXPECT_EQ(totals.rows, input.batch.rows());
    const Optimizer optimizer = Must(Optimizer::Create(model.job().optimizer().dense()));
    return totals.rows > 0
               ? replica.dense->Apply(optimizer.ForStep(0, totals.rows), replica.summer->reduced())
               : OkStatus();
  }

  static auto Blames(const std::string& text) { return Fails(StatusCode::kInternal, text); }

  ThreadPool pool_{1};
};

// In bf16 some of these steps flip a ReLU, and with batch norm a bias's gradient is only rounding.
TEST_P(GpuSelfCheck, RoundingAloneStopsNoModel) {
  for (const char* settings : {"hidden: [12, 7]", "hidden: [129]", R"(type: "lr")",
                               R"(type: "dcn_v2" hidden: [3])", R"(type: "dlrm" hidden: [8])",
                               R"(type: "dnn" hidden: [9, 5] batch_norm: true dropout: 0.3)"}) {
    SmallModel model(settings);
    for (const Precision precision : kPrecisions) {
      for (const int rows : {1, 2, 9, 60, 200}) {
        EXPECT_EQ(Step(model, *Checked(model, precision, 1 + rows % 2), model.Input(rows, rows)),
                  OkStatus())
            << settings << ", " << rows << " rows, precision " << static_cast<int>(precision);
      }
    }
  }
}

TEST_P(GpuSelfCheck, RoundingAloneStopsNoModelWithBatchNormAndArraysHoweverShortItsLanes) {
  SmallModel model(R"(type: "dnn" hidden: [9, 5] batch_norm: true)");
  AddArray(ops_, model);
  for (const Precision precision : kPrecisions) {
    for (int rows = 2; rows < 60; rows += 3) {
      const auto replica = Checked(model, precision);
      EXPECT_EQ(Step(model, *replica, model.Input(rows, rows, /*lanes=*/8)), OkStatus()) << rows;
    }
  }
}

TEST_P(GpuSelfCheck, AGrossErrorInAnOpOnArraysIsFound) {
  SmallModel model;
  AddArray(ops_, model);
  const auto planted = Plant("read_from_array", 100);
  for (const auto& [precision, rows] : {std::pair{Precision::kFp32, 20}, {Precision::kBf16, 256}}) {
    EXPECT_THAT(Step(model, *Checked(model, precision), model.Input(1, rows)),
                Blames("cannot be checked alone is write_to_array"));
  }
}

TEST_P(GpuSelfCheck, AnErrorInAGradientFarSmallerThanTheOthersIsNamed) {
  SmallModel model(R"(type: "din" hidden: [8] attention: [6])", R"(share: "a")");
  for (float& weight : model.table) weight /= 100;
  // Only the attention's gradients pass through it.
  const auto planted = Plant("sequence_softmax_grad", 0.5F);
  EXPECT_THAT(Step(model, *Checked(model, Precision::kBf16), model.Input(1, 64)),
              Blames("first op that differs is sequence_softmax_grad"));
}

TEST_P(GpuSelfCheck, ItChangesNoBit) {
  SmallModel model;
  std::vector<std::unique_ptr<Gpu>> gpus;
  gpus.push_back(Open());
  const auto plain =
      Must(MakeGpuReplica(&ops_, &model.plan(), model.FirstDense(), std::move(gpus), &pool_));
  const auto checked = Checked(model, Precision::kFp32);
  for (Replica* replica : {plain.get(), checked.get()})
    Must(Step(model, *replica, model.Input(1, 1100)));
  EXPECT_EQ(Must(checked->dense->Read())->weights, Must(plain->dense->Read())->weights);
  EXPECT_TRUE(
      std::ranges::equal(checked->summer->row_gradients(0), plain->summer->row_gradients(0)));
}

TEST_P(GpuSelfCheck, AnErrorPlantedInAnyKernelOfAModelIsNamed) {
  SmallModel model;
  const StepInput input = model.Input(1, 64);
  std::set<std::string> types;
  for (const pb::OpDesc& op : model.plan().train.program.blocks(0).ops()) types.insert(op.type());
  for (const char* mark : {"feed", "fetch"}) types.erase(mark);
  ASSERT_GE(types.size(), 8);
  for (const std::string& type : types) {
    for (const auto& [precision, factor] :
         {std::pair{Precision::kFp32, 1.01F}, {Precision::kBf16, 1.5F}, {Precision::kTf32, NAN}}) {
      const auto planted = Plant(type, factor);
      const auto replica = Checked(model, precision, 2);
      EXPECT_THAT(Step(model, *replica, input), Blames("first op that differs is " + type + ","))
          << factor;
      EXPECT_EQ(Must(replica->dense->Read())->weights, model.FirstDense().weights);
    }
  }
}

TEST_P(GpuSelfCheck, ItWaitsForAStepWithRowsThatAreFinite) {
  SmallModel model;
  const auto planted = Plant("fused_dense", 1.01F);
  const auto replica = Checked(model, Precision::kFp32);
  Must(Step(model, *replica, model.Input(1, 0)));
  const StepInput not_finite = model.Input(1, 9);
  not_finite.batch.dense[0] = INFINITY;
  EXPECT_THAT(Step(model, *replica, not_finite), Fails(StatusCode::kOutOfRange, "not finite"));
  EXPECT_THAT(Step(model, *replica, model.Input(1, 9)), Blames("fused_dense"));
}

TEST_P(GpuSelfCheck, AFaultOutsideTheOpsIsFound) {
  struct LosesARow final : GradientSummer {
    explicit LosesARow(std::unique_ptr<GradientSummer> right) : inner(std::move(right)) {}
    StatusOr<bool> Sum(const StepInput& input, Range rows, Collective* collective) override {
      return inner->Sum(input, {rows.begin + 1, rows.end}, collective);
    }
    std::span<float> row_gradients(size_t table) override { return inner->row_gradients(table); }
    StatusOr<std::span<float>> OwnDenseSums() override { return inner->OwnDenseSums(); }
    StatusOr<StepTotals> AllReduce(Collective& collective, bool pause) override {
      return inner->AllReduce(collective, pause);
    }
    std::span<const Summand> reduced() const override { return inner->reduced(); }

    std::unique_ptr<GradientSummer> inner;
  };
  SmallModel model;
  const auto replica =
      Checked(model, Precision::kFp32, 1, [](std::unique_ptr<GradientSummer> inner) {
        return std::make_unique<LosesARow>(std::move(inner));
      });
  EXPECT_THAT(Step(model, *replica, model.Input(1, 64)), Blames("the step's copies or sums"));
}

using EmulatedSelfCheck = GpuSelfCheck;

TEST_P(EmulatedSelfCheck, AFaultInTheOptimizersKernelIsFoundBeforeAWeightChanges) {
  SmallModel model;
  const StepInput input = model.Input(1, 64);
  const auto replica = Checked(model, Precision::kFp32);
  SoloCollective alone;
  Must(model.Pull(input, *replica));
  Must(replica->summer->Sum(input, {0, 64}, &alone));
  Must(replica->summer->AllReduce(alone, false));
  emulator_->dropped_launch = emulator_->launches;
  const Optimizer optimizer = Must(Optimizer::Create(model.job().optimizer().dense()));
  EXPECT_THAT(replica->dense->Apply(optimizer.ForStep(0, 64), replica->summer->reduced()),
              Blames("the dense optimizer's update"));
  EXPECT_EQ(Must(replica->dense->Read())->weights, model.FirstDense().weights);
}

OARLOCK_GPU_SUITE(GpuSelfCheck);
OARLOCK_EMULATED_SUITE(EmulatedSelfCheck);

}  // namespace
}  // namespace oarlock
