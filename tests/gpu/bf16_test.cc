// That each matrix is rounded to bf16 once a run, and that no product reads a stale copy.
#include "framework/executor.h"
#include "tests/gpu/comparison.h"
#include "tests/support/control_flow_cases.h"

namespace oarlock {
namespace {

// Rounding stays well within it, and a stale copy is off by about 1.
constexpr double kMostGap = 3e-2;

using GpuBf16 = GpuComparison;

TEST_P(GpuBf16, OpsAndLoopsThatMultiplyStayNearTheCpu) {
  const std::unique_ptr<Gpu> gpu = Open(0, Precision::kBf16);
  for (const OpCase& op_case : RandomOpCases(1, 9)) {
    // Rounding may move a value across ReLU's kink.
    if (!Multiplies(op_case) || AttrOr(op_case.op, "relu", false)) continue;
    EXPECT_LT(Compare(op_case, *gpu), kMostGap) << op_case.op.ShortDebugString();
  }
  for (ProgramCase& flow : ControlFlowCases(3, 7)) {
    const Names fetches = LossAndGradients(flow.program);
    EXPECT_LT(Compare(flow.program, flow.inputs, fetches, *gpu), kMostGap) << flow.name;
  }
}

TEST_P(GpuBf16, MemoryThatALaterOpOrRunWritesIsRoundedAgain) {
  Random random({2});
  const auto draw = [&]() -> Values {
    return {{"x", RandomFloats(random, {6, 6})}, {"w", RandomFloats(random, {6, 6})}};
  };
  ProgramWriter writer(draw());
  const std::string first = writer.Unary("tanh", "x");
  const std::string second = writer.Unary("sigmoid", writer.Binary("matmul_v2", first, "w"));
  const std::string out = writer.Binary("matmul_v2", second, "w");
  pb::ProgramDesc program = writer.program();
  AppendFetch(out, *program.mutable_blocks(0));

  const std::unique_ptr<Gpu> gpu = Open(0, Precision::kBf16);
  Arena parameters(gpu.get());
  Arena scratch(gpu.get());
  Scope scope;
  for (const char* name : {"x", "w"}) {
    scope[name] = Tensor::View(Must(parameters.Take<float>(36)), {6, 6});
  }
  const auto executor = Must(
      Executor::Compile(ops_, program, &scope, gpu.get(), /*buffers=*/{{first, 0}, {second, 0}}));
  for (int run = 0; run < 3; ++run) {
    const Values inputs = draw();
    for (const auto& [name, value] : inputs) {
      Must(gpu->Upload(scope[name].data, value.floats.data(), scope[name].bytes()));
    }
    Must(executor->Run(scratch));
    EXPECT_LT(Gap(Download(*gpu, executor->fetch(0).floats(), 36),
                  Must(RunProgram(ops_, writer.program(), inputs, {out}))[out].floats),
              kMostGap)
        << "run " << run;
  }
}

class EmulatedBf16 : public GpuComparison {
 protected:
  // In a forward and a backward pass. They are the only launches that fp32 does without.
  int64_t Roundings(ProgramWriter& writer, const std::string& out) {
    writer.Unary("mean", out, "loss");
    const Names fetches = LossAndGradients(writer.program());
    const auto launches = [&](Precision precision) -> int64_t {
      emulator_->launches = 0;
      Must(RunProgram(ops_, writer.program(), inputs_, fetches, Open(0, precision).get()));
      return emulator_->launches;
    };
    return launches(Precision::kBf16) - launches(Precision::kFp32);
  }

  static std::string Dense(ProgramWriter& writer, const std::string& x, const std::string& w,
                           Slots more = {}) {
    more.insert({{"X", {x}}, {"W", {w}}, {"Bias", {"b"}}});
    return writer.Op("fused_dense", more, {{"relu", true}});
  }

  Random random_{3};
  const Values inputs_ = {{"x", RandomFloats(random_, {9, 4})},
                          {"v", RandomFloats(random_, {4, 4})},
                          {"w", RandomFloats(random_, {4, 4})},
                          {"b", RandomFloats(random_, {4})},
                          {"column", RandomFloats(random_, {4, 1})}};
};

TEST_P(EmulatedBf16, EachLayersInputWeightsAndGradientAreRoundedOnce) {
  ProgramWriter writer(inputs_);
  const std::string hidden = Dense(writer, Dense(writer, "x", "v"), "w");
  // The last product has a dimension of 1, and rounds nothing.
  EXPECT_EQ(Roundings(writer, writer.Binary("matmul_v2", hidden, "column")), 2 * 3);
}

TEST_P(EmulatedBf16, AGradientThatOneOpRoundedServesTheNext) {
  ProgramWriter writer(inputs_);
  const std::string base = writer.Binary("matmul_v2", "x", "v");
  // These are x, v, w, and the gradient that both products share.
  EXPECT_EQ(Roundings(writer, Dense(writer, "x", "w", {{"Base", {base}}})), 4);
}

TEST_P(EmulatedBf16, ALoopRoundsItsWeightsOnce) {
  ProgramWriter writer(inputs_);
  const std::string state = writer.Unary("assign", "x");
  writer.For(writer.Number(5), [&](const std::string&) {
    writer.Unary("tanh", writer.Binary("matmul_v2", state, "w"), state);
  });
  // Each pass has a state and a gradient of its own.
  EXPECT_EQ(Roundings(writer, state), 1 + 5 * 2);
}

OARLOCK_GPU_SUITE(GpuBf16);
OARLOCK_EMULATED_SUITE(EmulatedBf16);

}  // namespace
}  // namespace oarlock
