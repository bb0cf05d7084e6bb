#pragma once

#include <deque>

#include "pserver/parameters.h"
#include "pserver/steps.h"
#include "pserver/table_pipeline.h"

namespace oarlock {

// A step is one round, which is answered only when every trainer's call is in. The pushes are
// summed in a fixed order and applied, and the answer has the next step's rows.
//
// A trainer applies a step only when all pservers have answered its push, and pushes the next step
// only after that. So a pserver is never behind any trainer, and at most one step ahead of any. It
// can take that one step back.
class SyncSteps final : public Steps {
 public:
  // `owned` and `pool` must outlive it.
  SyncSteps(OwnedParameters* owned, ThreadPool* pool, const pb::LoadTask& task);
  ~SyncSteps() override;

  void Submit(CallEnvelope* envelope) override;
  void Withdraw(CallEnvelope* envelope) override;
  void WorkAhead() override;
  Status FinishStep() override;
  Status ComeTo(int64_t steps, const Grants& grants) override;

 private:
  Status Check(const CallEnvelope& envelope) const;
  StepCall& CallOf(int sender) const { return std::get<StepCall>(waiting_[sender]->call); }
  TablePipeline::Parts PartsOf(size_t table);
  Status RunRound();
  Status Push();
  void Pair();

  OwnedParameters* owned_;
  ThreadPool* pool_;
  MergedKeys::FeatureOrder features_;
  SenderSum summer_;
  std::deque<TablePipeline> tables_;
  bool removes_rows_;

  int64_t round_ = 0;
  std::vector<CallEnvelope*> waiting_;  // By sender, or null.
  bool is_open_ = false;                // The last round gave rows, so their step may be pushed.
  bool has_worked_ahead_ = true;
  bool is_paired_ = false;
  bool is_half_applied_ = false;
  bool can_rewind_ = false;
  std::vector<const StepCall::Table*> parts_;  // Scratch.
};

}  // namespace oarlock
