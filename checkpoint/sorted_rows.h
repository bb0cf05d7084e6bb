#pragma once

#include <map>
#include <vector>

#include <absl/functional/function_ref.h>

#include "checkpoint/part.h"
#include "table/row_decay.h"

namespace oarlock {

// A checkpoint's table rows, merged over its shards and increments, without loading a table.
class SortedRows {
 public:
  // Opens every part, so that the job may go on and prune them. `manifest` must outlive the result.
  static StatusOr<SortedRows> Open(Storage& storage, const std::string& checkpoint_dir,
                                   const pb::Manifest& manifest);

  int64_t Count(const std::string& table) const;

  // In the rising order of Mix64(key), and decayed up to the checkpoint's step. It holds about
  // `buffer_bytes`: a partition that is larger is read several times.
  using Visitor = absl::FunctionRef<Status(uint64_t key, const float* weights)>;
  Status ForEach(const std::string& table, size_t width, size_t buffer_bytes, Visitor visit);

 private:
  struct Source {
    size_t reader;
    const pb::Section* section;
  };
  using Partition = std::vector<Source>;  // In the order of their layers.

  // The rows whose mixed keys have `slice` in the `bits` bits after the partition's.
  Status VisitSlice(const Partition& sources, RowDecay decay, size_t width, int bits,
                    uint64_t slice, Visitor visit);

  int64_t steps_ = 0;
  std::map<std::string, RowDecay> decays_;
  std::vector<PartReader> readers_;
  std::map<std::string, std::map<int, Partition>> tables_;
};

}  // namespace oarlock
