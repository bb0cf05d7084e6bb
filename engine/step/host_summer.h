#pragma once

#include <vector>

#include "engine/plan/lane_tree.h"
#include "engine/step/gradient_summer.h"
#include "engine/step/runner_group.h"

namespace oarlock {

// Sums in host memory, for runners on any device. Each worker takes a share of the rows or, if they
// go by lane, a branch of the lanes' tree. The workers' sums are then added in a fixed order, so it
// does not matter which worker took which.
class HostSummer final : public GradientSummer {
 public:
  // The arguments must outlive it.
  HostSummer(const ModelPlan* plan, RunnerGroup* runners, ThreadPool* pool)
      : plan_(plan), runners_(runners), pool_(pool) {}

  StatusOr<bool> Sum(const StepInput& input, Range rows, Collective* collective) override;
  std::span<float> row_gradients(size_t table) override {
    return total().values(layout_.table(table).floats);
  }
  StatusOr<std::span<float>> OwnDenseSums() override { return dense_.values; }
  StatusOr<StepTotals> AllReduce(Collective& collective, bool pause) override;
  std::span<const Summand> reduced() const override { return {&dense_, 1}; }

 private:
  // The first has a task's sums. The others hold the halves of a branch that wait to be added.
  using Stack = std::vector<StepSums>;

  StepSums& total() { return stacks_[0][0]; }
  // These two give each task's sums, and return the order in which those must be added.
  StatusOr<SumOrder> SumShares(const StepInput& input, Range rows);
  StatusOr<SumOrder> SumBranches(const StepInput& input, Range rows);
  // Sums the `lanes` lanes from `first` on into stack[0], in the order of the lanes' tree.
  Status SumBranch(int worker, const StepInput& input, Range rows, int first, int lanes,
                   std::span<StepSums> stack);

  const ModelPlan* plan_;
  RunnerGroup* runners_;
  ThreadPool* pool_;
  SumLayout layout_;
  std::vector<Stack> stacks_;  // By task. Between steps, all sums count as empty.
  Summand dense_;              // In the total.
};

}  // namespace oarlock
