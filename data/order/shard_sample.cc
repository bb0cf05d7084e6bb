#include "data/order/shard_sample.h"

#include "data/files/partitions.h"

namespace oarlock {

std::vector<pb::FileIndex> SpreadShards(const std::vector<pb::FileIndex>& files, RowFilter filter,
                                        int64_t most) {
  const auto rows_of = [&](int32_t file, const pb::Shard& shard) {
    return IsOfExcluded(shard) ? 0 : filter.Count(file, shard);
  };
  int64_t rows = 0;
  int64_t shards = 0;
  for (int32_t file = 0; file < std::ssize(files); ++file) {
    for (const pb::Shard& shard : files[file].shards()) {
      rows += rows_of(file, shard);
      shards += rows_of(file, shard) > 0 ? 1 : 0;
    }
  }
  // A shard is kept if it has one of `most` marked rows.
  const auto row_of_mark = [&](int64_t mark) { return (rows - 1) * mark / (most - 1); };
  std::vector<pb::FileIndex> kept(files.size());
  int64_t end_row = 0;
  int64_t mark = 0;
  for (int32_t file = 0; file < std::ssize(files); ++file) {
    for (const pb::Shard& shard : files[file].shards()) {
      if (rows_of(file, shard) == 0) continue;
      end_row += rows_of(file, shard);
      if (shards <= most || row_of_mark(mark) < end_row) *kept[file].add_shards() = shard;
      while (mark < most && row_of_mark(mark) < end_row) ++mark;
    }
    if (kept[file].shards().empty()) continue;
    *kept[file].mutable_file() = files[file].file();
    *kept[file].mutable_layout() = files[file].layout();
  }
  return kept;
}

}  // namespace oarlock
