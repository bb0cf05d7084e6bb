#pragma once

#include <vector>

#include "engine/step/packed_batch.h"

namespace oarlock {

// The distinct keys of one table in one batch, grouped by the pserver that owns them. Their order
// in a group depends on the number of reading threads, so no result may depend on it.
struct TableKeys {
  std::vector<uint64_t> keys;
  std::vector<uint32_t> features;     // The id of the table's first feature that has the key.
  std::vector<size_t> owner_offsets;  // One more than there are pservers.
};

// A batch ready for a step. Its keys have been replaced by their positions in `tables`, which are
// also their positions among the pulled rows.
struct StepInput {
  // The step of sync training that has these rows. Negative if there are no more.
  int64_t step = 0;
  PackedBatch batch;
  std::vector<TableKeys> tables;
};

}  // namespace oarlock
