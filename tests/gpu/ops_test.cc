#include <absl/strings/numbers.h>

#include "base/environment.h"
#include "proto/job.pb.h"
#include "tests/gpu/comparison.h"
#include "tests/support/control_flow_cases.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

// Only ops that mark or move values, or choose what runs, may lack a kernel.
Names OpsWithoutGpuKernel(const OpRegistry& ops) {
  Names types;
  for (const auto& [type, def] : ops.ops()) {
    if (type != "feed" && type != "fetch" && !def.kernels.contains(Gpu::kKind))
      types.push_back(type);
  }
  return types;
}

TEST(CudaModule, HasAKernelForEveryOp) {
  if (!std::filesystem::exists(ModulePath("cuda"))) GTEST_SKIP() << "it was not built";
  OpRegistry ops = BuiltinOps();
  Must(GpuModule::LoadFrom(ModulePath("cuda")))->AddKernels(ops);
  EXPECT_THAT(OpsWithoutGpuKernel(ops), testing::IsEmpty());
  ops.Add({.type = "planted"});
  EXPECT_THAT(OpsWithoutGpuKernel(ops), ElementsAre("planted"));
}

TEST(CudaModule, AnotherLibraryIsRefused) {
  EXPECT_THAT(GpuModule::LoadFrom("libm.so.6"), Fails(StatusCode::kNotFound, "is not the CUDA"));
  EXPECT_THAT(GpuModule::LoadFrom("/no/such.so"), Fails(StatusCode::kNotFound, "/no/such.so"));
}

class GpuOps : public GpuComparison {
 protected:
  void CompareAll(int64_t rows, double most_gap) {
    const std::unique_ptr<Gpu> gpu = Open();
    for (const OpCase& op_case : RandomOpCases(rows, rows)) {
      SCOPED_TRACE(Cat(rows, " rows: ", op_case.op.ShortDebugString()));
      EXPECT_LT(Compare(op_case, *gpu), most_gap);
    }
  }
};

TEST_P(GpuOps, EachGivesItsWorkedExample) {
  const std::unique_ptr<Gpu> gpu = Open();
  for (const OpExample& example : OpExamples()) {
    pb::ProgramDesc program = ProgramWith(example.inputs);
    Must(AppendOp(ops_, example.op, *program.mutable_blocks(0)));
    const Values out =
        Must(RunProgram(ops_, program, example.inputs, OutputNames(example.op), gpu.get()));
    for (const auto& [name, expected] : example.expected) {
      EXPECT_LT(Gap(out.at(name).floats, expected), 1e-5) << example.op.type() << " " << name;
    }
  }
}

TEST_P(GpuOps, EachMatchesTheCpuOnEmptyAndOddShapes) {
  for (const int64_t rows : {0, 1, 7, 33}) CompareAll(rows, 2e-5);
}

TEST_P(GpuOps, ControlFlowMatchesTheCpu) {
  const std::unique_ptr<Gpu> gpu = Open();
  for (const int64_t rows : {0, 7}) {
    for (ProgramCase& flow : ControlFlowCases(3, rows)) {
      const Names fetches = LossAndGradients(flow.program);
      EXPECT_LT(Compare(flow.program, flow.inputs, fetches, *gpu), 2e-5) << flow.name;
    }
  }
}

// The emulator is slow, so it gets a card's rows only on request: OARLOCK_GPU_TEST_ROWS=20011.
TEST_P(GpuOps, EachMatchesTheCpuOnLargeShapes) {
  int64_t rows = Emulated() ? 1031 : 20011;
  if (const std::string asked = FromEnvironment({"OARLOCK_GPU_TEST_ROWS"}); !asked.empty()) {
    ASSERT_TRUE(absl::SimpleAtoi(asked, &rows) && rows >= 0)
        << "OARLOCK_GPU_TEST_ROWS must be a count, not " << asked;
  }
  // Long sums round differently on the two devices.
  CompareAll(rows, 5e-4);
}

// Otherwise a broken model would give plausible scores.
TEST_P(GpuOps, ANanReachesEveryOutputThatItReachesOnTheCpu) {
  const auto is_nan = [](float value) { return std::isnan(value); };
  const auto lost = [&](const Value& got, const Value& expected) {
    int64_t count = 0;
    for (size_t i = 0; i < expected.floats.size(); ++i) {
      count += is_nan(expected.floats[i]) && !is_nan(got.floats.at(i));
    }
    return count;
  };
  const std::unique_ptr<Gpu> fp32 = Open();
  const std::unique_ptr<Gpu> bf16 = Open(0, Precision::kBf16);
  for (const OpCase& op_case : RandomOpCases(2, 5)) {
    const pb::ProgramDesc program = ProgramOf(op_case);
    const Names outputs = OutputNames(op_case.op);
    for (const auto& [planted, clean] : op_case.inputs) {
      if (clean.floats.empty()) continue;
      SCOPED_TRACE(Cat("in ", planted, " of ", op_case.op.ShortDebugString()));
      Values inputs = op_case.inputs;
      inputs[planted].floats[clean.floats.size() / 2] = NAN;
      const Values expected = Must(RunProgram(ops_, program, inputs, outputs));
      for (Gpu* gpu : {fp32.get(), bf16.get()}) {
        if (gpu == bf16.get() && !Multiplies(op_case)) continue;
        for (const auto& [name, got] : Must(RunProgram(ops_, program, inputs, outputs, gpu))) {
          // Whether a filter is multiplied by the padding's zeros depends on the algorithm.
          if (op_case.op.type() == "conv2d" && planted == "w") {
            EXPECT_TRUE(std::ranges::any_of(got.floats, is_nan));
          } else {
            EXPECT_EQ(lost(got, expected.at(name)), 0) << name;
          }
        }
      }
    }
  }
}

TEST_P(GpuOps, PoolingAndBatchNormTakeMoreImagesThanOneCallOfCudnnDoes) {
  Random random({1});
  const std::unique_ptr<Gpu> gpu = Open();
  Values inputs = {{"x", RandomFloats(random, {70001, 1, 1, 2})}, {"variance", {{1}, {2}}}};
  for (const char* name : {"scale", "bias", "mean"}) inputs[name] = RandomFloats(random, {1});
  const Attrs average = {{"pooling_type", std::string("avg")}, {"global_pooling", true}};
  EXPECT_LT(Compare({MakeOp("pool2d", {{"X", {"x"}}}, {{"Out", {"y"}}}, average), inputs}, *gpu),
            1e-5);
  EXPECT_LT(Compare({BatchNormOf("x", "y", {{"is_test", true}}), inputs}, *gpu), 5e-4);
}

// A ReLU that follows would pass a gradient on any rounding error.
TEST_P(GpuOps, BatchNormGivesExactlyTheBiasForAChannelOfEqualValues) {
  Random random({1});
  const std::unique_ptr<Gpu> gpu = Open();
  constexpr int64_t kChannels = 9;
  for (const int64_t rows : {1, 3, 1001}) {
    Values inputs;
    for (const char* name : {"scale", "bias", "mean"})
      inputs[name] = RandomFloats(random, {kChannels});
    inputs["variance"] = {{kChannels}, std::vector(kChannels, 1.0F)};
    inputs["x"].shape = {rows, kChannels};
    const std::vector<float> row = RandomFloats(random, {kChannels}).floats;
    std::vector<float> expected;
    for (int64_t i = 0; i < rows * kChannels; ++i) {
      inputs["x"].floats.push_back(row[i % kChannels]);
      expected.push_back(inputs["bias"].floats[i % kChannels]);
    }
    const pb::ProgramDesc program = ProgramOf({BatchNormOf("x", "y", {}), inputs});
    EXPECT_EQ(Must(RunProgram(ops_, program, inputs, {"y"}, gpu.get())).at("y").floats, expected);
  }
}

// The emulator's products are those of a column-major BLAS.
TEST_P(GpuOps, RowMajorProductsMapToCublasInEveryPrecision) {
  Random random({2});
  for (const auto& [precision, least_gap, most_gap] : {std::tuple{Precision::kFp32, 0.0, 1e-5},
                                                       {Precision::kTf32, 0.0, 4e-3},
                                                       {Precision::kBf16, 1e-4, 3e-2}}) {
    const std::unique_ptr<Gpu> gpu = Open(0, precision);
    double worst = 0;
    for (int i = 0; i < 48; ++i) {
      const auto size = [&] { return static_cast<int64_t>(random.Below(i < 24 ? 3 : 70)); };
      const OpCase product = Product(random, i % 2 == 1, i % 4 > 1, size(), size(), size());
      worst = std::max(worst, Compare(product, *gpu));
    }
    EXPECT_GE(worst, least_gap);
    EXPECT_LT(worst, most_gap);
  }
}

TEST_P(GpuOps, MoreFeaturesThanOneLaunchTakes) {
  Random random({3});
  Values inputs = {{"w", RandomFloats(random, {50, 5})}};
  Names ids;
  for (int i = 0; i < 101; ++i) inputs[ids.emplace_back(Cat("ids", i))] = RandomIds(random, 9, 50);
  const pb::OpDesc op = MakeOp("fused_embedding_pool", {{"W", {"w"}}, {"Ids", ids}},
                               {{"Out", {"p", "q"}}}, {{"sections", std::vector<int32_t>{4, 1}}});
  EXPECT_LT(Compare({op, inputs}, *Open()), 1e-5);
}

TEST_P(GpuOps, TwoLookupsInOneTableAddUp) {
  Random random({4});
  const Values inputs = {{"w", RandomFloats(random, {9, 3})},
                         {"a", RandomIds(random, 5, 9, 1, 1)},
                         {"b", RandomIds(random, 5, 9, 1, 1)}};
  pb::ProgramDesc program = ProgramWith(inputs);
  pb::BlockDesc& block = *program.mutable_blocks(0);
  for (const std::string ids : {"a", "b"}) {
    Must(AppendOp(ops_,
                  MakeOp("lookup_table_v2", {{"W", {"w"}}, {"Ids", {ids}}}, {{"Out", {ids + "s"}}},
                         {{"is_sparse", true}}),
                  block));
  }
  Must(AppendOp(ops_, MakeOp("sum", {{"X", {"as", "bs"}}}, {{"Out", {"loss"}}}), block));
  const std::string name = Must(AppendBackward(ops_, "loss", block)).at("w");
  EXPECT_EQ(Must(RunProgram(ops_, program, inputs, {name}, Open().get()))[name].floats,
            Must(RunProgram(ops_, program, inputs, {name}))[name].floats);
}

TEST_P(GpuOps, AnIdOutsideTheTableIsAnError) {
  const std::unique_ptr<Gpu> gpu = Open();
  for (const int64_t id : {int64_t{-1}, int64_t{3}, INT64_MIN, INT64_MAX}) {
    for (OpExample example : OpExamples()) {
      if (Arguments(example.op, "Ids").empty()) continue;
      example.inputs[Arguments(example.op, "Ids")[0]].ints[1] = id;
      pb::ProgramDesc program = ProgramWith(example.inputs);
      Must(AppendOp(ops_, example.op, *program.mutable_blocks(0)));
      EXPECT_THAT(RunProgram(ops_, program, example.inputs, OutputNames(example.op), gpu.get()),
                  IsMistake(Cat("id ", id, " is outside")));
    }
  }
}

// Small whole numbers add up exactly in any order.
TEST_P(GpuOps, TheMergeAddsEachRowOnceHoweverSkewedTheIds) {
  const std::unique_ptr<Gpu> gpu = Open();
  Random random({5});
  for (int round = 0; round < 60; ++round) {
    const auto count = static_cast<int64_t>(round < 8 ? round * 32 : random.Below(3000));
    const auto height = static_cast<int64_t>(1 + random.Below(round % 2 == 0 ? 4 : 700));
    const auto width = static_cast<int64_t>(1 + random.Below(5));
    std::vector<int64_t> ids(count);
    std::vector<float> values(count * width);
    std::vector<float> expected(height * width);
    for (int64_t i = 0; i < count * width; ++i) {
      if (i % width == 0)
        ids[i / width] = static_cast<int64_t>(random.Below(1 + random.Below(height)));
      expected[ids[i / width] * width + i % width] += values[i] =
          static_cast<float>(random.Below(99));
    }
    Arena memory(gpu.get());
    Tensor selected = Tensor::View(Upload(*gpu, memory, values), {count, width});
    selected.row_ids = Upload(*gpu, memory, ids);
    selected.height = height;
    float* matrix = Must(memory.Take<float>(expected.size()));
    Must(gpu->MergeRows(selected, matrix, memory));
    ASSERT_EQ(Download(*gpu, matrix, expected.size()), expected) << "round " << round;
  }
}

TEST_P(GpuOps, EachOptimizerGivesTheCpusBits) {
  constexpr int64_t kRows = 37;
  constexpr int64_t kWidth = 19;
  const std::unique_ptr<Gpu> gpu = Open();
  Random random({6});
  for (const char* type : {"sgd", "momentum", "adagrad", "rowwise_adagrad", "adam", "ftrl"}) {
    pb::OptimizerConfig config;
    config.set_type(type);
    const Optimizer optimizer = Must(Optimizer::Create(config));
    std::vector<float> weights = RandomFloats(random, {kRows, kWidth}).floats;
    std::vector<float> state(kRows * optimizer.StateFloats(kWidth));
    for (int64_t row = 0; row < kRows; ++row) {
      optimizer.InitState(kWidth, state.data() + row * optimizer.StateFloats(kWidth));
    }
    Arena memory(gpu.get());
    float* gpu_weights = Upload(*gpu, memory, weights);
    float* gpu_state = Upload(*gpu, memory, state);
    for (int step = 0; step < 5; ++step) {
      const std::vector<float> gradient = RandomFloats(random, {kRows, kWidth}).floats;
      const Update update = optimizer.ForStep(step, 7);
      update.ApplyToMatrix(kRows, kWidth, gradient.data(), weights.data(), state.data());
      Must(gpu->Apply(update, kRows, kWidth, Upload(*gpu, memory, gradient), gpu_weights,
                      gpu_state));
    }
    EXPECT_EQ(Download(*gpu, gpu_weights, weights.size()), weights) << type;
    EXPECT_EQ(Download(*gpu, gpu_state, state.size()), state) << type;
  }
}

// It stands apart from the suites that run under compute-sanitizer, which reports any failed call.
using GpuMemory = GpuTest;

TEST_P(GpuMemory, RunningOutSaysHowMuchAndWhatToLowerAndTheGpuGoesOn) {
  const std::unique_ptr<Gpu> gpu = Open();
  Arena memory(gpu.get());
  for (const Status& status : {memory.Allocate(size_t{1} << 40).status(),
                               gpu->Reserve(Gpu::Memory::kFixed, size_t{1} << 40).status()}) {
    EXPECT_THAT(status, Fails(StatusCode::kResourceExhausted, "wanted 1,048,576 MiB"));
    EXPECT_THAT(status, Fails(StatusCode::kResourceExhausted, "train.batch_size"));
  }
  float* values = Must(memory.Take<float>(2));
  Must(gpu->Fill(values, 2, 7));
  EXPECT_THAT(Download(*gpu, values, 2), ElementsAre(7, 7));
}

using EmulatedOps = GpuOps;

TEST_P(EmulatedOps, TheBiasIsFusedWhereCublasCanAndAddedAfterwardsElsewhere) {
  for (const bool offered : {true, false}) {
    emulator_->offer_epilogues = offered;
    const int64_t fused_before = emulator_->fused_products;
    const std::unique_ptr<Gpu> gpu = Open();
    for (const OpCase& op_case : RandomOpCases(1, 9)) {
      if (op_case.op.type() != "fused_dense") continue;
      EXPECT_LT(Compare(op_case, *gpu), 1e-5);
    }
    EXPECT_EQ(emulator_->fused_products > fused_before, offered);
  }
}

TEST_P(EmulatedOps, TheHostCannotReadTheGpusMemoryAndWorkWaitsToBeAskedFor) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::unique_ptr<Gpu> gpu = Open();
  Arena memory(gpu.get());
  const Gpu::Reserved pinned = Must(gpu->Reserve(Gpu::Memory::kPinned, sizeof(float)));
  float& result = *static_cast<float*>(pinned.get()) = 0;
  float* value = Must(memory.Take<float>(1));
  Must(gpu->Fill(value, 1, 7));
  Must(gpu->compute().Copy(&result, value, sizeof(float)));
  Must(gpu->copies().Wait());
  EXPECT_EQ(result, 0);
  Must(gpu->compute().Wait());
  EXPECT_EQ(result, 7);
  EXPECT_DEATH(result = *static_cast<volatile float*>(value), "");
}

OARLOCK_GPU_SUITE(GpuOps);
OARLOCK_GPU_SUITE(GpuMemory);
OARLOCK_EMULATED_SUITE(EmulatedOps);

}  // namespace
}  // namespace oarlock
