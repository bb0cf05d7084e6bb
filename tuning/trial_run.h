#pragma once

#include <memory>
#include <span>

#include "engine/plan/model_plan.h"
#include "engine/step/input_planner.h"
#include "engine/step/replica.h"
#include "job/schedule.h"
#include "table/table.h"
#include "tuning/loaded_rows.h"

namespace oarlock {

// A job's model, trained from its first weights on rows in memory. It runs on the calling thread
// alone, and on the CPU, so that no bit depends on how the job itself is run. It owns its tables.
// Not thread-safe. After an error it is of no more use.
class TrialRun {
 public:
  // `manifest` has the job and its program. All arguments but it must outlive the run.
  static StatusOr<std::unique_ptr<TrialRun>> Create(const StudyEnv& env, pb::Manifest manifest,
                                                    const ModelPlan& plan, const LoadedRows& rows);

  // Trains all the job's epochs over these rows. False if a gradient was not finite.
  StatusOr<bool> Train(std::vector<uint32_t> rows, const StillWanted& wanted);
  // The mean over the labels of the log loss, or of the squared error in standard deviations.
  StatusOr<double> Loss(std::span<const uint32_t> rows);

  int64_t table_rows() const;

 private:
  TrialRun(pb::Manifest manifest, const ModelPlan& plan, const LoadedRows& rows)
      : manifest_(std::move(manifest)), plan_(plan), rows_(rows), planner_(&plan, {}) {}

  Status Prepare(std::span<const uint32_t> rows, int64_t step, Table::Missing missing);
  StatusOr<bool> Step(std::span<const uint32_t> rows, int64_t step, double rate_factor);

  pb::Manifest manifest_;
  const ModelPlan& plan_;
  const LoadedRows& rows_;
  ThreadPool pool_{1};
  InputPlanner planner_;
  StepInput input_;
  Optimizer dense_optimizer_;
  Tables tables_;
  std::vector<std::vector<uint32_t>> found_;  // By table: the rows of the step's keys.
  std::unique_ptr<Replica> replica_;
};

}  // namespace oarlock
