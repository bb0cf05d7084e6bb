#pragma once

#include <memory>
#include <vector>

#include "engine/replica.h"
#include "rpc/table_call.h"

namespace oarlock {

// One trainer's part in a step: pull, compute, push, all-reduce, update. The order is what makes a
// step commit everywhere or nowhere: see pserver/pserver.h.
class StepRunner {
 public:
  struct Peers {
    Term term;
    int rank = 0;
    int pservers = 1;
    std::unique_ptr<TableTransport> tables;
    std::unique_ptr<Collective> collective;
  };

  StepRunner(const ModelPlan& plan, Replica* replica, const Optimizer& optimizer, Peers peers);

  // kOutOfRange if a loss or gradient is not finite. A trainer that fails does not go on to the
  // next round, so no process applies that step.
  StatusOr<StepTotals> Train(const StepInput& input, int64_t step, bool want_pause);

  Status Predict(const StepInput& input, std::vector<float>& predictions);

  // After kOutOfRange: up to `most` rows whose own loss or gradient is not finite.
  StatusOr<std::vector<RowOrigin>> FindNonFiniteRows(const StepInput& input, size_t most);

 private:
  Status Exchange(TableCall::Kind kind, const StepInput& input, int64_t step);

  Replica* replica_;
  Optimizer optimizer_;
  Peers peers_;
  std::vector<TableCall> calls_;
};

}  // namespace oarlock
