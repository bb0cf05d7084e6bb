#pragma once

#include "framework/backward.h"
#include "tests/gpu/gpu_test.h"
#include "tests/support/op_cases.h"

namespace oarlock {

// For suites that run the same programs on a GPU and on the CPU.
class GpuComparison : public GpuTest {
 protected:
  // The worst gap between the devices, over the case's outputs and its inputs' gradients. Also
  // expects a second run to give the same bits.
  double Compare(OpCase op_case, Gpu& gpu) {
    Names fetches = OutputNames(op_case.op);
    pb::ProgramDesc program = WithScalarLoss(ops_, op_case, 5);
    if (!Must(ops_.Find(op_case.op.type()))->gradient.of.empty()) {
      for (const auto& [name, gradient] :
           Must(AppendBackward(ops_, "loss", *program.mutable_blocks(0)))) {
        fetches.push_back(gradient);
      }
    }
    return Compare(program, op_case.inputs, fetches, gpu);
  }

  double Compare(const pb::ProgramDesc& program, const Values& inputs, const Names& fetches,
                 Gpu& gpu) {
    const Values expected = Must(RunProgram(ops_, program, inputs, fetches));
    const Values got = Must(RunProgram(ops_, program, inputs, fetches, &gpu));
    const Values again = Must(RunProgram(ops_, program, inputs, fetches, &gpu));
    double worst = 0;
    for (const auto& [name, value] : got) {
      EXPECT_EQ(value.shape, expected.at(name).shape) << name;
      EXPECT_TRUE(value.floats == again.at(name).floats) << name << " does not repeat";
      worst = std::max(worst, Gap(value.floats, expected.at(name).floats));
    }
    return worst;
  }

  pb::ProgramDesc ProgramOf(const OpCase& op_case) const {
    pb::ProgramDesc program = ProgramWith(op_case.inputs);
    Must(AppendOp(ops_, op_case.op, *program.mutable_blocks(0)));
    return program;
  }

  // Appends the backward pass of the variable "loss".
  Names LossAndGradients(pb::ProgramDesc& program) const {
    Names fetches = {"loss"};
    for (const auto& [name, gradient] : Must(AppendBackward(ops_, "loss", program))) {
      fetches.push_back(gradient.name);
    }
    return fetches;
  }

  static bool Multiplies(const OpCase& op_case) {
    const Names types = {"mul", "matmul_v2",    "fused_dense", "fused_fields", "fused_projections",
                         "gru", "sequence_conv"};
    return std::ranges::count(types, op_case.op.type()) > 0;
  }

  static OpCase Product(Random& random, bool trans_x, bool trans_y, int64_t m, int64_t n,
                        int64_t k) {
    return {MakeOp("matmul_v2", {{"X", {"x"}}, {"Y", {"y"}}}, {{"Out", {"out"}}},
                   {{"trans_x", trans_x}, {"trans_y", trans_y}}),
            {{"x", RandomFloats(random, trans_x ? Shape{k, m} : Shape{m, k})},
             {"y", RandomFloats(random, trans_y ? Shape{n, k} : Shape{k, n})}}};
  }
};

}  // namespace oarlock
