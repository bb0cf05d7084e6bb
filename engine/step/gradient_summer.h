#pragma once

#include <span>

#include "base/simd.h"
#include "engine/plan/model_plan.h"
#include "engine/step/step_input.h"
#include "rpc/collective.h"

namespace oarlock {

// What a step sums besides its gradients.
struct StepTotals {
  int64_t rows = 0;
  double loss_sum = 0;
  bool pause = false;  // Some trainer asked for one.
  bool finite = true;  // The summed loss and dense gradients are.

  // They follow the dense gradients as floats, in this order.
  enum : uint8_t { kRows, kLossSum, kPause, kFloats };

  static StepTotals Read(const float* floats, bool finite) {
    return {static_cast<int64_t>(floats[kRows]), floats[kLossSum], floats[kPause] > 0, finite};
  }
  // From the end of the dense sums.
  static StepTotals Of(std::span<const float> dense_sums) {
    return Read(dense_sums.last(kFloats).data(),
                simd::AllFinite(dense_sums.data(), dense_sums.size()));
  }
};

// The size of a step's dense sums: the gradients, laid out as DenseState::weights, and the totals.
inline size_t DenseSumFloats(const ModelPlan& plan) {
  return plan.dense_floats() + StepTotals::kFloats;
}

// Has a trainer's runners compute a step's gradients, and adds them up in an order that does not
// depend on timing. It owns the sums, which last until the next Sum, and changes no weight. Not
// thread-safe. A Sum that fails leaves nothing in the next.
class GradientSummer {
 public:
  virtual ~GradientSummer() = default;

  // Sums the loss and its gradients over `rows` of the prepared batch, and returns whether all are
  // finite. If AllReduce is to follow, pass its collective, as the summer may begin to use it.
  virtual StatusOr<bool> Sum(const StepInput& input, Range rows, Collective* collective) = 0;
  // In host memory, laid out as the table's pulled rows.
  virtual std::span<float> row_gradients(size_t table) = 0;

  // At most one of these two follows a Sum.
  // This trainer's own dense sums, in host memory that the caller may change.
  virtual StatusOr<std::span<float>> OwnDenseSums() = 0;
  // Adds the other trainers' dense sums.
  virtual StatusOr<StepTotals> AllReduce(Collective& collective, bool pause) = 0;
  // Where AllReduce has left them: once on the host, or once on each GPU.
  virtual std::span<const Summand> reduced() const = 0;
};

}  // namespace oarlock
