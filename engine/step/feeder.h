#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "engine/plan/columns.h"
#include "engine/step/packed_batch.h"
#include "framework/executor.h"

namespace oarlock {

// Presents some rows of a batch to a program on one device. It owns the arrays that the batch does
// not have, and they last until the next Stage. Not thread-safe.
class Feeder {
 public:
  virtual ~Feeder() = default;
  // Starts `rows`, which may not be empty, on their way to the device. The rows before them must be
  // out of use, and `batch` must last as long as these are in use.
  virtual Status Stage(const PackedBatch& batch, Range rows) = 0;
  // Sets the executor's feeds to the staged rows, and has its device wait until they are there.
  virtual Status Feed(std::span<const FeedSource> sources, Executor& executor) = 0;
};

// Feeds a CPU with views of the batch itself.
class HostFeeder final : public Feeder {
 public:
  Status Stage(const PackedBatch& batch, Range rows) override;
  Status Feed(std::span<const FeedSource> sources, Executor& executor) override;

  // One feed of `rows`, whether or not they are staged. It lasts until that feed is next asked for.
  Tensor View(FeedSource source, const PackedBatch& batch, Range rows);

 private:
  Tensor Ids(const PackedBatch::Sparse& values, Range rows, std::vector<int64_t>& own_offsets);

  const PackedBatch* batch_ = nullptr;
  Range rows_;
  float row_count_ = 0;
  std::vector<float> ones_;                    // The weights of rows that are only scored.
  std::vector<int64_t> counting_;              // 0, 1, 2, ...: the offsets of single values.
  std::vector<std::vector<int64_t>> offsets_;  // By feature, from the first of the rows.
};

}  // namespace oarlock
