#pragma once

#include "proto/master.pb.h"
#include "rpc/table_calls.h"

namespace oarlock {

// How the pulls and pushes of one term's trainers become steps. It owns the gradients that are
// staged, and drops them when it goes. Not thread-safe.
class Steps {
 public:
  using Grants = google::protobuf::RepeatedPtrField<pb::Grant>;

  // Refuses the calls that wait.
  virtual ~Steps() = default;
  // As Pserver::Submit, for a pull or a push of this term that fits the pserver's tables.
  virtual void Submit(CallEnvelope* envelope) = 0;
  virtual void Withdraw(CallEnvelope* /*envelope*/) {}
  // Commits what is staged and belongs to the job's first `steps` steps. No trainer may be in a
  // step.
  virtual Status CommitStaged(int64_t steps, const Grants& grants) = 0;
};

}  // namespace oarlock
