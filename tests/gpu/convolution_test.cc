#include "tests/gpu/comparison.h"

namespace oarlock {
namespace {

// With channels enough for tensor cores.
OpCase Convolution() {
  Random random({1});
  return {
      MakeOp("conv2d", {{"Input", {"x"}}, {"Filter", {"w"}}}, {{"Output", {"out"}}}),
      {{"x", RandomFloats(random, {4, 16, 8, 8})}, {"w", RandomFloats(random, {16, 16, 3, 3})}}};
}

using GpuConvolution = GpuComparison;

// The emulator lists algorithms that it then refuses, and math types that are too coarse.
TEST_P(GpuConvolution, RoundsNoMoreThanThePrecisionAllows) {
  EXPECT_LT(Compare(Convolution(), *Open(0, Precision::kFp32)), 2e-5);
  EXPECT_LT(Compare(Convolution(), *Open(0, Precision::kTf32)), 4e-3);
}

using EmulatedConvolution = GpuComparison;

TEST_P(EmulatedConvolution, TakesTheMathTypeThatItsAlgorithmWasRankedWith) {
  for (const Precision precision : {Precision::kFp32, Precision::kTf32, Precision::kBf16}) {
    emulator_->tensor_op_convolutions = 0;
    Compare(Convolution(), *Open(0, precision));
    // Two runs, each of the convolution and its two gradients.
    EXPECT_EQ(emulator_->tensor_op_convolutions, precision == Precision::kFp32 ? 0 : 2 * 3);
  }
}

TEST_P(EmulatedConvolution, IfEveryAlgorithmIsRefusedTheErrorNamesTheShapes) {
  emulator_->run_convolutions = false;
  const OpCase conv = Convolution();
  EXPECT_THAT(RunProgram(ops_, ProgramOf(conv), conv.inputs, {"out"}, Open().get()),
              Fails(StatusCode::kUnimplemented, "[4, 16, 8, 8] and filters [16, 16, 3, 3]"));
}

OARLOCK_GPU_SUITE(GpuConvolution);
OARLOCK_EMULATED_SUITE(EmulatedConvolution);

}  // namespace
}  // namespace oarlock
