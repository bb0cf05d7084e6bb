// A trainer's calls on the pservers, free of any transport. The caller owns every array that a call
// points to, and must keep it until the call has ended. A call lists all of the model's tables in
// their order, and each table has only the called pserver's keys, which are distinct.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/status.h"

namespace oarlock {

struct Term {
  int64_t generation = 0;
  int64_t view = 0;
  bool operator==(const Term&) const = default;
};

// A trainer's one call in each step of sync training. It pushes the gradients of the keys that the
// last call pulled, pulls the rows of the keys that the last call announced, and announces the keys
// of the step after that. Knowing keys a step early lets a pserver work while the trainers compute.
// The first calls of a run of steps have nothing to push, and the last have nothing to announce.
struct StepCall {
  struct Table {
    int width = 0;
    std::span<const float> gradients;
    // The answer. A key with no row reads as its first weights.
    std::span<float> weights;
    std::span<uint8_t> has_rows;  // Unless it is empty: 1 for a key that has a row, or else 0.
    std::span<const uint64_t> keys;
    std::span<const uint32_t> features;  // For each key, the feature id that its new row gets.
  };

  int64_t round = 0;  // The number of the sender's earlier step calls in this term.
  std::optional<int64_t> pushed_step;
  int64_t rows = 0;  // The examples whose gradients were summed.
  bool pulls = false;
  bool bf16 = false;  // The tables' weights and gradients travel as that.
  std::vector<Table> tables;
  // This pserver's part of the dense gradients, if it is to add them. The answer replaces the
  // values with their sum over all trainers.
  std::span<float> dense_sums;

  bool tables_full = false;  // The rest of the answer, as in pb::Report.
};

// Opens an attempt at a step of async training.
struct PullCall {
  // As in a StepCall, but all arrays are of the same keys.
  struct Table {
    int width = 0;
    std::span<const uint64_t> keys;
    std::span<const uint32_t> features;
    std::span<float> weights;
    std::span<uint8_t> has_rows;
  };

  int64_t attempt = 0;
  // The master has made the sender's last push this step of the job.
  std::optional<int64_t> granted_step;
  bool bf16 = false;  // The tables' weights travel as that.
  std::vector<Table> tables;

  // The rest of the answer.
  std::span<float> dense_weights;
  int64_t applied_steps = 0;
  bool tables_full = false;  // As in pb::Report.
};

// In async training, stages one gradient for each key of the sender's pull for the same attempt.
struct PushCall {
  struct Table {
    int width = 0;
    std::span<const float> gradients;
  };

  int64_t attempt = 0;
  int64_t rows = 0;   // The examples whose gradients were summed.
  bool bf16 = false;  // The tables' gradients travel as that.
  std::vector<Table> tables;
  std::span<const float> dense_gradients;
};

// Reads weights outside any step. A key with no row reads as zeros.
struct LookupCall {
  struct Table {
    int width = 0;
    std::span<const uint64_t> keys;
    std::span<float> weights;     // The answer.
    std::span<uint8_t> has_rows;  // As in a StepCall.
  };

  std::vector<Table> tables;
  std::span<float> dense_weights;  // A pserver has dense parameters only in async training.
};

// One call on its way to a pserver, and its outcome.
struct CallEnvelope {
  Term term;
  int sender = 0;  // The trainer's rank.
  std::variant<StepCall, PullCall, PushCall, LookupCall> call;
  std::optional<Status> result;  // The pserver sets it once it has answered.
  bool is_in_process = false;    // The sender is in the pserver's process, so no answer is lost.
};

// A trainer's links to some pservers. Not thread-safe. After an error it is of no more use.
class TableTransport {
 public:
  virtual ~TableTransport() = default;
  // Starts calls[i] on pserver i.
  virtual Status Send(std::span<CallEnvelope* const> calls) = 0;
  // Waits for the answers to those calls.
  virtual Status Receive() = 0;
};

}  // namespace oarlock
