#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/step/step_input.h"
#include "engine/step/step_sums.h"

namespace oarlock {

// Those of `rows` that are in one of the batch's lanes.
inline Range PartInLane(const PackedBatch& batch, int lane, Range rows) {
  const Range own = {lane > 0 ? batch.lane_ends[lane - 1] : 0, batch.lane_ends[lane]};
  return {std::clamp(rows.begin, own.begin, own.end), std::clamp(rows.end, own.begin, own.end)};
}

// A trainer's device runners, as workers that each take a range of a step's rows. Every thread of a
// CPU is a worker, and all of a trainer's GPUs together are one. The group owns the runners, and
// the host memory that a step's rows are pulled into.
//
// One thread calls it, except as RunTasks says. A call that fails changes no weight, and the next
// step starts afresh with Prepare.
class RunnerGroup {
 public:
  virtual ~RunnerGroup() = default;

  // Starts a step, and makes room for the rows of its keys. The caller then fills each rows(table).
  // `input` must last until the step's last call.
  Status Prepare(const StepInput& input);
  // Lets the caller fill the rows of the next input before Prepare, which keeps them. The present
  // step's rows are lost, but not its gradients.
  StatusOr<std::span<float>> RoomForRows(const StepInput& next);
  std::span<float> rows(size_t table) const { return TablePart(rows_, table); }
  // One table's part of an array that is laid out as the pulled rows are.
  std::span<float> TablePart(float* all_tables, size_t table) const {
    return {all_tables + table_offsets_[table], all_tables + table_offsets_[table + 1]};
  }
  // Where each table's rows start in such an array, and then that array's size.
  const std::vector<size_t>& table_offsets() const { return table_offsets_; }

  // `predictions` gets ModelPlan::outputs for each row of the batch.
  Status Predict(const StepInput& input, std::span<float> predictions);

  // Whether each lane goes through a program alone, so that no bit depends on who runs it.
  bool by_lane() const { return by_lane_; }
  int workers() const { return workers_; }
  // Whether the pool's threads have nothing to do while a program runs.
  bool leaves_pool_idle() const { return workers_ < pool_->threads(); }
  // Where rows do not go by lane, they are cut into this many shares, and Share gives one of them.
  int ShareCount(Range rows) const;
  Range Share(Range rows, int index) const;

  // Runs body(task, worker) for each task, and returns the error of the first task that has one.
  // Several workers run their tasks at once on the pool, which `body` may then not use. A single
  // worker runs them on the calling thread.
  Status RunTasks(int tasks, absl::FunctionRef<Status(int task, int worker)> body);
  // For a task: gives `sums`, which are empty and fit the step, the gradients of the loss summed
  // over `rows`.
  virtual Status ComputeGradients(int worker, const StepInput& input, Range rows,
                                  StepSums& sums) = 0;

 protected:
  // `plan` and `pool` must outlive the group. `workers` is 1, or the number of the pool's threads.
  // Rows go by lane with `exact`, and in any model that takes statistics of its batch.
  RunnerGroup(const ModelPlan* plan, ThreadPool* pool, int workers, bool exact);

  const ModelPlan& plan() const { return *plan_; }
  ThreadPool& pool() const { return *pool_; }

 private:
  // Returns the host memory that the runners' tables come from. It is the same, with the same
  // content, unless it has to grow.
  virtual StatusOr<float*> FitRows(size_t floats) = 0;
  // That memory has room for table_offsets().back() floats.
  virtual Status BeginStep(const StepInput& input) = 0;
  virtual Status PredictRows(int worker, const StepInput& input, Range rows,
                             float* predictions) = 0;

  const ModelPlan* plan_;
  ThreadPool* pool_;
  int workers_;
  bool by_lane_;
  std::vector<size_t> table_offsets_;
  float* rows_ = nullptr;
  std::vector<Status> statuses_;  // By task.
};

}  // namespace oarlock
