#pragma once

#include <cstdint>
#include <span>

#include "base/status.h"

namespace oarlock {

// A table that is only read. Thread-safe.
class RowSource {
 public:
  virtual ~RowSource() = default;
  virtual int width() const = 0;
  // Writes each key's weights to `rows`; zeros for a key that it lacks. Unless `found` is null, it
  // gets a 1 for each key that has a row, and a 0 for each other. kDataLoss if what the keys need
  // is damaged.
  virtual Status Read(std::span<const uint64_t> keys, float* rows, uint8_t* found) const = 0;
};

}  // namespace oarlock
