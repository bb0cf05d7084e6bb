#pragma once

#include <memory>
#include <vector>

#include "job/schedule.h"
#include "trainer/phase_timer.h"
#include "trainer/table_client.h"

namespace oarlock {

// One trainer's part in the steps of one term. Its methods fail with kOutOfRange if a loss or
// gradient is not finite; the trainer then does not go on, so no process applies that step.
class StepRunner {
 public:
  // The pointers must outlive the runner.
  struct Parts {
    const ModelPlan* plan;
    Replica* replica;
    PhaseTimer* timer;
    Optimizer optimizer;
    Schedule schedule;
  };

  // For sync training, where the replica holds the dense state.
  StepRunner(Parts parts, TableClient tables, std::unique_ptr<Collective> collective);
  // For async training, where the pservers do.
  StepRunner(Parts parts, TableClient tables);

  // Pull, compute, push, all-reduce, update. The order is what makes a step commit everywhere or
  // nowhere: see pserver/sync_steps.h. Unless `has_rows` is null, it gets which keys had rows
  // before this step.
  StatusOr<StepTotals> Train(const StepInput& input, int64_t step, bool want_pause,
                             HasRows* has_rows = nullptr);

  // Pull, compute and push: see pserver/async_steps.h.
  struct Attempt {
    int64_t number;
    int64_t pulled_steps;
    StepTotals totals;
  };
  StatusOr<Attempt> Try(const StepInput& input, HasRows* has_rows = nullptr);
  // The master has made the last attempt this step of the job.
  void Grant(int64_t step) { granted_step_ = step; }

  // Tells the pservers of the last grant, if no attempt follows to do so.
  Status PassOnGrant();

  // As in pb::Report. Train has then made no step, on any trainer, so a job stops at the step that
  // filled them whoever tells the master first.
  bool tables_full() const { return tables_.tables_full(); }

  Status Predict(const StepInput& input, std::vector<float>& predictions);
  // The same, and for each table, which of the input's keys have no row.
  using NewKeys = std::vector<std::vector<bool>>;
  Status Probe(const StepInput& input, std::vector<float>& predictions, NewKeys& new_keys);

  // After kOutOfRange: up to `most` rows whose own loss or gradient is not finite.
  StatusOr<std::vector<RowOrigin>> FindNonFiniteRows(const StepInput& input, size_t most);

 private:
  Status Pull(TableCall::Kind kind, const StepInput& input, int64_t step);
  Status Compute(const StepInput& input);
  Status ApplyDense(int64_t step, int64_t rows);
  // The stretches of the dense sums that are gradients, not statistics.
  std::vector<Range> GradientRanges() const;
  float ClipFactor(const Update& update, std::span<const float> sums) const;

  const ModelPlan* plan_;
  Replica* replica_;
  PhaseTimer* timer_;
  TableClient tables_;
  std::unique_ptr<Collective> collective_;
  Optimizer optimizer_;
  Schedule schedule_;

  // Only in async training.
  std::vector<float> dense_weights_;
  std::vector<float> dense_gradients_;
  int64_t attempts_ = 0;
  std::optional<int64_t> granted_step_;
};

}  // namespace oarlock
