// Telling a GPU's wrong results from its rounding.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "framework/host_tensor.h"
#include "framework/op.h"
#include "kernels/gpu.h"

namespace oarlock {

// The share of a result's norm by which a right result in that precision may differ from the CPU's.
double Tolerance(Precision precision);

// Euclidean, over the finite values.
double Norm(std::span<const float> values);
// Euclidean. It is infinite if the sizes differ, or a value is finite on only one side.
double Distance(std::span<const float> a, std::span<const float> b);
// "1.25%", to three digits.
std::string Percent(double share);
// A tensor's values, or the whole matrix that selected rows stand for.
std::vector<float> NumbersOf(const HostTensor& tensor);

// Repeats each op that a GPU runs on the CPU, from the very inputs that the GPU had. So no rounding
// builds up from op to op. Not thread-safe.
class OpAudit {
 public:
  explicit OpAudit(Precision precision) : precision_(precision) {}

  // For Executor::Watch. It fails if the outputs differ by more than rounding explains.
  Status Check(const OpContext& op);

  // Which op that was, and how it differed. Empty if there was none.
  const std::string& finding() const { return finding_; }
  // The type of the first op that it could not repeat, because it works on blocks or arrays.
  const std::string& skipped_op() const { return skipped_op_; }

 private:
  Precision precision_;
  int ops_ = 0;
  std::string finding_;
  std::string skipped_op_;
};

}  // namespace oarlock
