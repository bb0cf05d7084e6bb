#include "engine/step/runner_group.h"

namespace oarlock {

RunnerGroup::RunnerGroup(const ModelPlan* plan, ThreadPool* pool, int workers, bool exact)
    : plan_(plan),
      pool_(pool),
      workers_(workers),
      by_lane_(exact || plan->placement.measures_batches()) {}

Status RunnerGroup::Prepare(const StepInput& input) {
  table_offsets_.assign(1, 0);
  for (size_t t = 0; t < input.tables.size(); ++t) {
    table_offsets_.push_back(table_offsets_[t] +
                             input.tables[t].keys.size() * plan_->placement.tables[t].width);
  }
  OARLOCK_ASSIGN(rows_, FitRows(table_offsets_.back()));
  return BeginStep(input);
}

StatusOr<std::span<float>> RunnerGroup::RoomForRows(const StepInput& next) {
  size_t floats = 0;
  for (size_t t = 0; t < next.tables.size(); ++t)
    floats += next.tables[t].keys.size() * plan_->placement.tables[t].width;
  OARLOCK_ASSIGN(rows_, FitRows(floats));
  return std::span(rows_, floats);
}

Status RunnerGroup::Predict(const StepInput& input, std::span<float> predictions) {
  const Range all = {0, input.batch.rows()};
  const int tasks = by_lane_ ? static_cast<int>(input.batch.lane_ends.size()) : ShareCount(all);
  return RunTasks(tasks, [&](int task, int worker) {
    const Range rows = by_lane_ ? PartInLane(input.batch, task, all) : Share(all, task);
    return PredictRows(worker, input, rows, predictions.data());
  });
}

int RunnerGroup::ShareCount(Range rows) const {
  constexpr size_t kLeastShareRows = 32;
  return static_cast<int>(std::clamp<size_t>(rows.size() / kLeastShareRows, 1, workers_));
}

Range RunnerGroup::Share(Range rows, int index) const {
  const Range part = Range::Part(rows.size(), ShareCount(rows), index);
  return {rows.begin + part.begin, rows.begin + part.end};
}

Status RunnerGroup::RunTasks(int tasks, absl::FunctionRef<Status(int, int)> body) {
  if (workers_ == 1) {
    for (int task = 0; task < tasks; ++task) {
      OARLOCK_TRY(body(task, 0));
    }
    return OkStatus();
  }
  statuses_.resize(tasks);
  pool_->Run(tasks, [&](int task, int thread) { statuses_[task] = body(task, thread); });
  const auto failed = std::ranges::find(statuses_, false, &Status::ok);
  return failed != statuses_.end() ? *failed : OkStatus();
}

}  // namespace oarlock
