// The pass that finds a file's shards, and reading a shard back.
#pragma once

#include <string>
#include <vector>

#include "data/layout.h"
#include "proto/data.pb.h"

namespace oarlock {

// The rows in each shard of a file. Logs are often sorted, so small files get small shards; huge
// ones get large shards, which keeps their index small.
int64_t ShardRows(int64_t file_rows);

// Keeps the result in `cache_dir`, unless that is empty, and uses it until the file changes.
StatusOr<pb::FileIndex> IndexFile(Storage& storage, const std::string& path,
                                  const pb::DataConfig& data, const std::string& cache_dir,
                                  const StillWanted& wanted = OkStatus);

// Reads a shard into `text`, and points `records` into it. A Mistake if the rows are no longer
// those that were indexed.
Status ReadShard(Storage& storage, const std::string& path, const pb::Shard& shard, Dialect dialect,
                 std::string& text, std::vector<Record>& records);

}  // namespace oarlock
