#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "trainer/step_loop.h"
#include "trainer/step_recorder.h"
#include "trainer/table_client.h"

namespace oarlock {

// Each trainer attempts steps on its own, on batches that the master leases to it, and the pservers
// update the dense parameters too: see pserver/async_steps.h.
class AsyncLoop final : public StepLoop {
 public:
  struct Attempt {
    int64_t number;
    TableClient::Pulled pulled;
    StepTotals totals;
  };

  // The pointers must outlive the loop.
  AsyncLoop(const TrainerEnv* env, const LoadedModel* model, StepRecorder* recorder,
            TableClient tables);

  Status Train(const pb::Task& task, Member& member) override;
  Status Lookup(const StepInput& input, HasRows& has_rows) override;
  void Disconnect() override { tables_.reset(); }

  // Pull, compute and push. Unless `has_rows` is null, it gets which keys had rows at the pull.
  StatusOr<Attempt> Try(const StepInput& input, HasRows* has_rows = nullptr);

 private:
  // No pserver sees all the dense gradients, so their mean is taken and clipped here.
  void ClipMean(int64_t rows, std::span<float> dense_sums) const;
  pb::CommitRequest RequestFor(const StepInput& input, const Attempt& attempt) const;
  // Tells the pservers of the last grant, when no attempt follows to do so.
  Status PassOnGrant();

  const TrainerEnv* env_;
  const LoadedModel* model_;
  Replica* replica_;
  StepRecorder* recorder_;
  std::optional<TableClient> tables_;
  std::shared_ptr<BatchReader> reader_;  // Null until the first task.
  std::vector<float> dense_weights_;     // As they were last pulled.
  int64_t attempts_ = 0;
  // The step that the master has made of the last attempt, until the pservers are told of it.
  std::optional<int64_t> granted_step_;
};

}  // namespace oarlock
