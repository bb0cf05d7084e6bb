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

  // With no `collective`, the pservers add up the dense gradients.
  SyncLoop(const LoadedModel* model, StepRecorder* recorder, TableClient tables,
           std::unique_ptr<Collective> collective, std::unique_ptr<InputSource> source);

  Status Train(const pb::Task& task, Member& member) override;
  Status Lookup(const StepInput& input, HasRows& has_rows) override;
  void Disconnect() override;

  // Pulls the rows of `input`, the source's last, to begin a run of steps that ends before `end`.
  Status Open(const StepInput& input, int64_t end);
  // Makes the step of `input`, whose rows Open or the step before has pulled. It computes, pushes,
  // all-reduces, and only then updates. That order is what makes a step count everywhere
  // or nowhere: see pserver/sync_steps.h.
  //
  // If the pull found the tables full, no trainer makes the step, and there are no totals. So a job
  // stops at the step that filled the tables, whoever tells the master first.
  StatusOr<std::optional<StepTotals>> Step(const StepInput& input, int64_t end, bool want_pause);

 private:
  // The input that comes `count` steps after `input`. Null if the run ends before it.
  const StepInput* After(const StepInput& input, int count, int64_t end);
  Status Call(TableClient::Turn turn);
  StatusOr<StepTotals> Exchange(const TableClient::Turn& turn, bool want_pause);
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

  // What the last pull said.
  bool tables_full_ = false;
  HasRows has_rows_;  // Only for a step that measures coverage.
};

}  // namespace oarlock
