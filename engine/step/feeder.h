#pragma once

#include <vector>

#include "base/thread_pool.h"
#include "engine/plan/model_plan.h"
#include "engine/step/packed_batch.h"

namespace oarlock {

// Presents some rows of a batch as a program's feeds. The tensors are views of the batch and of the
// feeder, and last until it is next used for the same feed.
class Feeder {
 public:
  Tensor Feed(FeedSource source, const PackedBatch& batch, Range rows);

 private:
  Tensor Ids(const PackedBatch::Sparse& values, Range rows, std::vector<int64_t>& own_offsets);

  float row_count_ = 0;
  std::vector<float> ones_;                    // The weights of rows that are only scored.
  std::vector<int64_t> counting_;              // 0, 1, 2, ...: the offsets of single values.
  std::vector<std::vector<int64_t>> offsets_;  // By feature, from the first of the rows.
};

}  // namespace oarlock
