#include "proto/features.h"

namespace oarlock {

int64_t ShardRows(const pb::DataConfig& data, int64_t file_rows) {
  int64_t rows = 16;
  while (rows < data.shard_rows() && file_rows > rows * 1024) rows *= 2;
  while (rows < 65536 && file_rows > rows * 65536) rows *= 2;
  return rows;
}

}  // namespace oarlock
