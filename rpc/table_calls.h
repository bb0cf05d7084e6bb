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

// Opens a step, and so commits the last. A key with no row reads as its first weights.
struct PullCall {
  struct Table {
    int width = 0;
    std::span<const uint64_t> keys;
    std::span<const uint32_t> features;  // For each key, the feature id that its new row gets.
    std::span<float> weights;            // The answer.
  };

  int64_t step = 0;  // In async training, the number of the sender's attempt.
  // In async training: the master has made the sender's last push this step of the job.
  std::optional<int64_t> granted_step;
  bool bf16 = false;  // The tables' weights travel as that.
  std::vector<Table> tables;

  // The rest of the answer. A pserver has dense parameters only in async training.
  std::span<float> dense_weights;
  int64_t applied_steps = 0;  // In async training.
  bool tables_full = false;   // As in pb::Report.
};

// Stages one gradient for each key of the sender's pull for the same step.
struct PushCall {
  struct Table {
    int width = 0;
    std::span<const float> gradients;
  };

  int64_t step = 0;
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
    std::span<uint8_t> has_rows;  // Filled as by a probe.
  };

  std::vector<Table> tables;
  std::span<float> dense_weights;  // Filled as by a pull.
};

// Asks which keys have rows. It changes nothing, so it may come in the middle of a step.
struct ProbeCall {
  struct Table {
    std::span<const uint64_t> keys;
    std::span<uint8_t> has_rows;  // The answer: 1 for a key that has a row, and 0 for any other.
  };

  std::vector<Table> tables;
};

// One call on its way to a pserver, and its outcome.
struct CallEnvelope {
  Term term;
  int sender = 0;  // The trainer's rank.
  std::variant<PullCall, PushCall, LookupCall, ProbeCall> call;
  std::optional<Status> result;  // The pserver sets it once it has answered.
};

// A trainer's links to all pservers. Not thread-safe. After an error it is of no more use.
class TableTransport {
 public:
  virtual ~TableTransport() = default;
  // Makes calls[i] on pserver i, all at once, and waits for them.
  virtual Status Exchange(std::span<CallEnvelope> calls) = 0;
};

// One pserver, for those that may block on it. Thread-safe.
class TableServer {
 public:
  virtual ~TableServer() = default;
  virtual Status Serve(CallEnvelope& envelope, const StillWanted& wanted) = 0;
};

}  // namespace oarlock
