#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/step/coverage_counter.h"
#include "engine/step/replica.h"
#include "rpc/table_calls.h"

namespace oarlock {

// Cuts a batch's keys, rows and gradients into one call for each pserver. It owns the links to
// them. Not thread-safe. After an error it is of no more use, and what it was to fill is unknown.
//
// Wherever `has_rows` is not null, it gets which of the pulled keys have rows.
class TableClient {
 public:
  struct Options {
    Term term;
    int rank = 0;
    int pservers = 1;
    bool bf16 = false;  // The rows and gradients of training are rounded to that.
  };

  // The parts of a StepCall, each of which may be missing. All must last until Receive.
  struct Turn {
    const StepInput* pushed = nullptr;  // The replica's summer has its gradients.
    const StepInput* pulled = nullptr;  // Its rows go to the replica's runners.
    HasRows* has_rows = nullptr;
    const StepInput* announced = nullptr;
    std::span<float> dense_sums;
  };

  // What the pservers say with an async pull.
  struct Pulled {
    int64_t applied_steps;  // The fewest that any has applied.
    bool tables_full;       // On any of them.
  };

  // `plan` and `pool`, whose threads do the rounding, must outlive it.
  TableClient(const ModelPlan* plan, std::unique_ptr<TableTransport> transport, Options options,
              ThreadPool* pool);

  // A step call of sync training. Receive returns whether any pserver's tables are full.
  Status Send(const Turn& turn, Replica& replica);
  StatusOr<bool> Receive();

  // The other calls of rpc/table_calls.h. Those that take `runners` prepare them for `input`, and
  // fill their rows. The dense arrays are laid out as DenseState::weights, and are empty in sync
  // training.
  StatusOr<Pulled> Pull(const StepInput& input, int64_t attempt, RunnerGroup& runners,
                        HasRows* has_rows, std::span<float> dense_weights,
                        std::optional<int64_t> granted_step);
  Status Push(const StepInput& input, int64_t attempt, GradientSummer& summer,
              std::span<const float> dense_gradients);
  Status Lookup(const StepInput& input, RunnerGroup& runners, HasRows& has_rows,
                std::span<float> dense_weights = {});
  // A pull of no keys, which only passes on a grant.
  Status PullNoKeys(int64_t attempt, std::span<float> dense_weights, int64_t granted_step);

 private:
  int width(size_t table) const { return plan_->placement.tables[table].width; }
  size_t tables() const { return plan_->placement.tables.size(); }
  // The part of a dense array that one pserver owns.
  template <typename Float>
  std::span<Float> DensePart(std::span<Float> all, int owner) const;
  // A pserver that shares memory must give the model that one behind a wire does.
  void RoundAsOnTheWire(std::span<float> values) const;
  // Both give each pserver the call that make(owner) returns.
  template <typename Make>
  Status Start(Make make);
  template <typename Make>
  Status Exchange(const char* activity, Make make);

  const ModelPlan* plan_;
  Options options_;
  ThreadPool* pool_;
  std::vector<CallEnvelope> envelopes_;  // By pserver.
  std::vector<CallEnvelope*> calls_;     // The same.
  int64_t rounds_ = 0;
  // Of the step call under way.
  const char* activity_ = "";
  std::span<float> pulled_rows_;
  std::unique_ptr<TableTransport> transport_;
};

}  // namespace oarlock
