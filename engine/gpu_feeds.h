#pragma once

#include <vector>

#include "engine/feeder.h"
#include "engine/mirror.h"

namespace oarlock {

// Some rows of a batch on a GPU, as a program's feeds. They go there in one copy.
class GpuFeeds {
 public:
  explicit GpuFeeds(Gpu* gpu) : gpu_(gpu), memory_(gpu) {}

  // Queues the copy on the GPU's stream for copies. The last rows must be out of use, and these may
  // not be empty.
  Status Upload(const Batch& batch, Range rows);
  const Tensor& Feed(FeedSource source) const {
    return feeds_[static_cast<size_t>(source.kind) + 2 * static_cast<size_t>(source.feature)];
  }

 private:
  // One array that travels.
  struct Piece {
    const void* from;
    size_t bytes;
    size_t offset;
  };

  // Returns the array's offset. Features with one key a row all share their sequence offsets.
  size_t Place(const void* from, size_t bytes);

  Gpu* gpu_;
  Mirror memory_;
  Feeder feeder_;
  std::vector<Tensor> feeds_;  // By kind; then the keys and the values of each sparse feature.
  std::vector<Piece> pieces_;
  size_t bytes_ = 0;
};

}  // namespace oarlock
