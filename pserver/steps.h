#pragma once

#include "proto/master.pb.h"
#include "rpc/table_calls.h"

namespace oarlock {

// How the calls of one term's trainers become steps. It owns the keys and gradients of steps that
// are under way, and drops them when it goes. Not thread-safe.
class Steps {
 public:
  using Grants = google::protobuf::RepeatedPtrField<pb::Grant>;

  // Refuses the calls that wait.
  virtual ~Steps() = default;
  // As Pserver::Submit, for a call of this term that fits the pserver's tables and is no lookup.
  virtual void Submit(CallEnvelope* envelope) = 0;
  virtual void Withdraw(CallEnvelope* /*envelope*/) {}
  // As Pserver::WorkAhead.
  virtual void WorkAhead() {}
  // Applies the rest of a step that was answered when only half of it was applied.
  virtual Status FinishStep() { return OkStatus(); }
  // Commits or takes back what it can, so that the tables have the job's first `steps` steps. No
  // trainer may be in a step.
  virtual Status ComeTo(int64_t steps, const Grants& grants) = 0;
};

}  // namespace oarlock
