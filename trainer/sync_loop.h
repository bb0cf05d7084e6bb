#pragma once

#include <memory>
#include <optional>

#include "trainer/step_loop.h"
#include "trainer/step_recorder.h"
#include "trainer/table_client.h"

namespace oarlock {

// All trainers make each step together, and each updates its own copy of the dense parameters.
class SyncLoop final : public StepLoop {
 public:
  // Meets the other trainers, and starts to read. The pointers and `member` must outlive the loop.
  static StatusOr<std::unique_ptr<StepLoop>> Start(const TrainerEnv* env, const LoadedModel* model,
                                                   StepRecorder* recorder, TableClient tables,
                                                   Member& member);

  SyncLoop(const LoadedModel* model, StepRecorder* recorder, TableClient tables,
           std::unique_ptr<Collective> collective, std::unique_ptr<InputSource> source);

  Status Train(const pb::Task& task, Member& member) override;
  Status Lookup(const StepInput& input, HasRows& has_rows) override;
  void Disconnect() override;

  // Pull, compute, push, all-reduce, update. The order is what makes a step commit everywhere or
  // nowhere: see pserver/sync_steps.h. Unless `has_rows` is null, it gets which keys had rows
  // before this step.
  //
  // If the pull finds the tables full, no trainer makes the step, and there are no totals. So a job
  // stops at the step that filled the tables, whoever tells the master first.
  StatusOr<std::optional<StepTotals>> Step(const StepInput& input, bool want_pause,
                                           HasRows* has_rows = nullptr);

 private:
  Status UpdateDense(int64_t step, int64_t rows);
  // Moves the reported progress past a step that was made.
  void Advance(const StepTotals& totals, Member& member);

  const LoadedModel* model_;
  Replica* replica_;
  StepRecorder* recorder_;
  Schedule schedule_;
  std::optional<TableClient> tables_;
  std::unique_ptr<Collective> collective_;
  std::unique_ptr<InputSource> source_;
};

}  // namespace oarlock
