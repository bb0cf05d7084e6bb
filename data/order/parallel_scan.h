// Finding and hashing the records of one text file on several threads.
#pragma once

#include <span>
#include <string>

#include <absl/functional/function_ref.h>

#include "base/thread_pool.h"
#include "data/formats/text_decoder.h"

namespace oarlock {

// What an index needs of a record. The offsets are those of a RecordSource.
struct ScannedRow {
  int64_t offset = 0;
  int64_t end = 0;
  int64_t line = 0;
  uint64_t text_hash = 0;

  bool operator==(const ScannedRow&) const = default;
};

// Gives the same rows, or the same error, as one RecordScanner whose records pass through
// `decoder`. The decoder's layout must be direct. `take` gets the rows in order, on the caller's
// thread, and an error from it ends the scan. The pool is used at low priority.
Status ScanInParallel(Storage& storage, const std::string& path, TextDecoder& decoder,
                      ThreadPool& pool, absl::FunctionRef<Status(std::span<const ScannedRow>)> take,
                      int64_t block_bytes = int64_t{1} << 20);

}  // namespace oarlock
