#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "engine/restore/dense_state.h"
#include "engine/step/step_input.h"
#include "rpc/collective.h"

namespace oarlock {

// A step's sums over all trainers.
struct StepTotals {
  int64_t rows = 0;
  double loss_sum = 0;
  bool pause = false;  // Some trainer asked for one.
  bool finite = true;  // The summed loss and dense gradients are.

  // They travel as floats, in this order.
  enum : uint8_t { kRows, kLossSum, kPause, kFloats };

  static StepTotals Read(const float* floats, bool finite) {
    return {static_cast<int64_t>(floats[kRows]), floats[kLossSum], floats[kPause] > 0, finite};
  }
};

// What a step all-reduces: the dense gradients, and then its totals.
inline size_t ReducedFloats(const ModelPlan& plan) {
  return plan.dense_floats() + StepTotals::kFloats;
}

// One trainer's copy of the model: it holds the dense state, and runs the program on its share of
// a step. Every span here is host memory that the replica owns. Not thread-safe.
class Replica {
 public:
  virtual ~Replica() = default;

  // Makes room for the rows of `input`'s keys. The caller then fills rows(t) for each table.
  virtual Status Prepare(const StepInput& input) = 0;
  virtual std::span<float> rows(size_t table) = 0;

  // Writes those of `range`. `predictions` has ModelPlan::outputs for each row of the batch.
  virtual Status Predict(const StepInput& input, Range range, std::span<float> predictions) = 0;

  // Computes the gradients of the loss summed over `range` of the batch's rows, and changes no
  // weight. Returns whether the loss and the gradients are finite. It may begin to sum them through
  // `collective`, which is null if no Reduce follows.
  virtual StatusOr<bool> Backward(const StepInput& input, Range range, Collective* collective) = 0;
  // Laid out as rows(table).
  virtual std::span<float> row_gradients(size_t table) = 0;

  // Sums the last Backward's dense gradients over all trainers.
  virtual StatusOr<StepTotals> Reduce(Collective& collective, bool pause) = 0;
  // Those sums, laid out as DenseState::weights. From a GPU, they are first copied.
  virtual StatusOr<std::span<const float>> DenseSums() = 0;
  // Updates the dense parameters with those sums.
  virtual Status Apply(const Update& update) = 0;

  virtual StatusOr<const DenseState*> Dense() = 0;
  // For when the dense state lives elsewhere. They are laid out as DenseState::weights.
  virtual Status SetWeights(std::span<const float> weights) = 0;
};

// Where each table's pulled rows start when all lie in one array, and then that array's size.
inline void FindTableOffsets(const ModelPlan& plan, const StepInput& input,
                             std::vector<size_t>& offsets) {
  offsets.assign(1, 0);
  for (size_t t = 0; t < input.tables.size(); ++t) {
    offsets.push_back(offsets[t] + input.tables[t].keys.size() * plan.placement.tables[t].width);
  }
}

inline Range PartInLane(const PackedBatch& batch, int lane, Range range) {
  const Range own = {lane > 0 ? batch.lane_ends[lane - 1] : 0, batch.lane_ends[lane]};
  return {std::clamp(range.begin, own.begin, own.end), std::clamp(range.end, own.begin, own.end)};
}

inline Status CheckPredictions(const ModelPlan& plan, const Tensor& out, size_t rows) {
  if (out.size() == static_cast<int64_t>(rows * plan.outputs)) return OkStatus();
  return Mistake("the program must predict ", plan.outputs == 1 ? "one number" : "each label",
                 " a row, not ", ToString(out.shape));
}

// Runs on the threads of `pool`. The arguments must outlive the replica. With `exact`, or batch
// norm, a step is summed as engine/step/lane_tree.h says.
StatusOr<std::unique_ptr<Replica>> MakeCpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense, ThreadPool* pool,
                                                  bool exact = false);

}  // namespace oarlock
