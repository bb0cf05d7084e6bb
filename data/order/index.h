// The pass that finds a file's shards, and decides its layout.
#pragma once

#include <string>

#include "base/hash.h"
#include "base/random.h"
#include "base/thread_pool.h"
#include "data/features/side_table.h"
#include "data/formats/layout.h"
#include "proto/data.pb.h"

namespace oarlock {

// A shard's checksum is the sum of these, so that neighbouring shards can be joined.
inline uint64_t RowChecksum(uint64_t text_hash, int64_t row) { return Mix64(text_hash + row); }
inline uint64_t RowChecksum(const Record& record, int64_t row) {
  return RowChecksum(Hash64(record.text), row);
}

struct IndexOptions {
  // Keeps the index of a large file until the file changes. Empty for none.
  std::string cache_dir;
  // For the records of a file that cannot be read from the middle, and their index. Every trainer
  // must see it. If it is empty, the shards of such a file cannot be read.
  std::string spool_dir;
  std::string spool_name;  // That no other pass over any file uses.
  int32_t file = 0;        // Its place in the job's list.
  StillWanted wanted = OkStatus;
  Labels labels = Labels::kRequired;
  SideTables side_tables;  // Only measuring needs them.
  // If there is one, its threads share a large local text file, at low priority.
  ThreadPool* pool = nullptr;
};

// It also measures the numbers of whatever `data` has not fitted yet, unless it lacks the side
// tables for that.
StatusOr<pb::FileIndex> IndexFile(Storage& storage, const std::string& path,
                                  const pb::DataConfig& data, const IndexOptions& options = {});

}  // namespace oarlock
