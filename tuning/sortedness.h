#pragma once

#include "tuning/loaded_rows.h"

namespace oarlock {

// Whether the rows of a shard are more alike than rows that are drawn at random.
struct Sortedness {
  bool by_label = false;
  bool by_feature = false;
};

Sortedness MeasureSortedness(const LoadedRows& rows);

// train.slices, for a job with so many rows, in shards of up to `shard_rows`.
int SlicesFor(Sortedness sorted, int64_t epoch_rows, int shard_rows);

}  // namespace oarlock
