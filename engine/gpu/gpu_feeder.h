#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "engine/gpu/gpu_buffer.h"
#include "engine/step/feeder.h"

namespace oarlock {

// Feeds a GPU, through its stream for copies. Rows go there straight from the batch's memory, which
// must be pinned, and a whole batch goes in one copy. The GPU must outlive the feeder.
class GpuFeeder final : public Feeder {
 public:
  explicit GpuFeeder(Gpu* gpu) : gpu_(gpu) {}

  Status Stage(const PackedBatch& batch, Range rows) override;
  Status Feed(std::span<const FeedSource> sources, Executor& executor) override;

 private:
  // Bytes that travel in one copy, to `offset` in the GPU's memory.
  struct Piece {
    const std::byte* from;
    size_t bytes;
    size_t offset;
  };

  void ListFeeds(const PackedBatch& batch, Range rows);
  // Calls visit(pointer, bytes) for each array of the feeds that is not empty.
  template <typename Visit>
  void ForEachArray(Visit visit);
  // Gives a place to each array that lies in the batch's memory, or to each that does not.
  std::vector<Piece> PlaceArrays(const PackedBatch& batch, bool in_batch);

  Gpu* gpu_;
  GpuBuffer memory_{gpu_, Gpu::Memory::kFixed};
  // For the arrays that `host_` made, such as the offsets of a share of the rows.
  GpuBuffer staging_{gpu_, Gpu::Memory::kPinned};
  HostFeeder host_;
  std::vector<Tensor> feeds_;  // By kind; then the keys and the values of each sparse feature.
  // Features with one key a row all share their sequence offsets, which travel once.
  absl::flat_hash_map<const void*, size_t> offsets_;
  size_t bytes_ = 0;
};

}  // namespace oarlock
