#pragma once

#include <memory>
#include <vector>

#include "engine/step/coverage_counter.h"
#include "engine/step/replica.h"
#include "rpc/table_call.h"

namespace oarlock {

// Cuts a batch's keys and rows into one call for each pserver.
class TableClient {
 public:
  // With `bf16`, the rows and gradients of training are rounded to that, on the threads of `pool`.
  TableClient(const ModelPlan& plan, std::unique_ptr<TableTransport> transport, Term term, int rank,
              int pservers, bool bf16, ThreadPool* pool);

  // From now on each call also carries its pserver's share of these, which are laid out as the
  // dense weights, and must last.
  void CarryDense(const ModelPlan& plan, float* weights, float* gradients);

  // Rows come into the replica, and gradients out of it.
  Status Exchange(TableCall::Kind kind, const StepInput& input, Replica& replica, int64_t step,
                  std::optional<int64_t> granted_step = std::nullopt);
  // It changes nothing, here or on the pservers, so it may come in the middle of a step.
  StatusOr<HasRows> FindRows(const StepInput& input);
  StepInput NoKeys() const;
  // The fewest that any pserver had applied at the last async pull.
  int64_t applied_steps() const;
  // What the last pull said.
  bool tables_full() const { return tables_full_; }

 private:
  std::unique_ptr<TableTransport> transport_;
  bool bf16_;
  ThreadPool* pool_;
  bool tables_full_ = false;
  std::vector<TableCall> calls_;
  std::vector<Range> dense_shares_;
  float* dense_weights_ = nullptr;
  float* dense_gradients_ = nullptr;
};

}  // namespace oarlock
