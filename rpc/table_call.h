// A trainer's calls on the pservers, free of any transport.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/status.h"

namespace oarlock {

struct Term {
  int64_t generation = 0;
  int64_t view = 0;
  bool operator==(const Term&) const = default;
};

// One table's keys at one pserver. The caller owns the memory, which must last until the call ends.
struct TableSlice {
  int width = 0;
  std::span<const uint64_t> keys;      // Distinct. A push needs none: it answers the pull.
  std::span<const uint32_t> features;  // For a pull.
  std::span<float> values;             // Weights are written here; a push's gradients are read.
  bool bf16 = false;                   // The values are rounded to that, and travel so.
};

struct TableCall {
  // The numbers are those of pb::CallHeader.
  enum class Kind : uint8_t {
    kPull,  // Opens a step, and so commits the last. A key with no row reads as its first weights.
    kPush,  // Stages the step's gradients.
    kLookup,  // Outside any step. A key with no row reads as zeros.
    kProbe,   // Likewise, but as NaNs.
  };

  Kind kind = Kind::kPull;
  Term term;
  int64_t step = 0;  // In async training, the number of the sender's attempt.
  int sender = 0;
  int64_t rows = 0;  // For a push: the examples whose gradients were summed.
  std::vector<TableSlice> tables;
  // For an async pull: the master has made the sender's last push this step of the job.
  std::optional<int64_t> granted_step;

  // Set by the pserver.
  std::optional<Status> result;
  int64_t applied_steps = 0;  // In async training.
  bool tables_full = false;   // As in pb::Report.
};

// A trainer's links to all pservers. After an error it is of no more use.
class TableTransport {
 public:
  virtual ~TableTransport() = default;
  // Makes calls[i] on pserver i, all at once, and waits for them.
  virtual Status Exchange(std::span<TableCall> calls) = 0;
};

// One pserver, for those that may block on it. Thread-safe.
class TableServer {
 public:
  virtual ~TableServer() = default;
  virtual Status Serve(TableCall& call, const StillWanted& wanted) = 0;
};

}  // namespace oarlock
