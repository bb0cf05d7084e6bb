#pragma once

#include "checkpoint/stored_rows.h"

namespace oarlock {

// A checkpoint's table rows as the weights that they stand for, in an order that every checkpoint
// of the same model shares. It owns a StoredRows, and is not thread-safe. After a failed ForEach,
// what was visited must be dropped.
class SortedRows {
 public:
  // As StoredRows::Open.
  static StatusOr<SortedRows> Open(Storage& storage, const std::string& checkpoint_dir,
                                   const pb::Manifest& manifest);

  StoredRows& stored() { return stored_; }
  int64_t Count(const std::string& table) const { return stored_.Count(table); }

  // In the rising order of Mix64(key), and decayed up to the checkpoint's step. It holds about
  // `buffer_bytes`: a tablet that is larger is read several times.
  using Visitor = absl::FunctionRef<Status(uint64_t key, const float* weights)>;
  Status ForEach(const std::string& table, size_t buffer_bytes, Visitor visit);

 private:
  SortedRows(StoredRows stored, int64_t steps) : stored_(std::move(stored)), steps_(steps) {}

  // The rows whose mixed keys have `slice` in the `bits` bits after the tablet's.
  Status VisitSlice(const std::string& table, int tablet, int bits, uint64_t slice, Visitor visit);

  StoredRows stored_;
  int64_t steps_;
};

}  // namespace oarlock
