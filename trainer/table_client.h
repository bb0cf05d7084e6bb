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
class TableClient {
 public:
  struct Options {
    Term term;
    int rank = 0;
    int pservers = 1;
    bool bf16 = false;  // The rows and gradients of training are rounded to that.
  };

  // What the pservers say with a pull.
  struct Pulled {
    int64_t applied_steps;  // In async training, the fewest that any has applied.
    bool tables_full;       // On any of them.
  };

  // `plan` and `pool`, whose threads do the rounding, must outlive it.
  TableClient(const ModelPlan* plan, std::unique_ptr<TableTransport> transport, Options options,
              ThreadPool* pool);

  // These make the calls of rpc/table_calls.h. Those that take `runners` prepare them for `input`,
  // and fill their rows. The dense arrays are laid out as DenseState::weights, and are empty in
  // sync training.
  StatusOr<Pulled> Pull(const StepInput& input, int64_t step, RunnerGroup& runners,
                        std::span<float> dense_weights = {},
                        std::optional<int64_t> granted_step = {});
  Status Push(const StepInput& input, int64_t step, GradientSummer& summer,
              std::span<const float> dense_gradients = {});
  Status Lookup(const StepInput& input, RunnerGroup& runners, HasRows& has_rows,
                std::span<float> dense_weights = {});
  Status Probe(const StepInput& input, HasRows& has_rows);
  // A pull of no keys, which only passes on a grant.
  Status PullNoKeys(int64_t step, std::span<float> dense_weights, int64_t granted_step);

 private:
  int width(size_t table) const { return plan_->placement.tables[table].width; }
  // The part of a dense array that one pserver owns.
  template <typename Float>
  std::span<Float> DensePart(std::span<Float> all, int owner) const;
  // A pserver in this process must give the model that one behind a wire does.
  void RoundAsOnTheWire(std::span<float> values) const;
  // Sends each pserver the call that make(owner) returns.
  template <typename Make>
  Status Exchange(const char* activity, Make make);

  const ModelPlan* plan_;
  std::unique_ptr<TableTransport> transport_;
  Options options_;
  ThreadPool* pool_;
  std::vector<CallEnvelope> envelopes_;  // By pserver.
};

}  // namespace oarlock
