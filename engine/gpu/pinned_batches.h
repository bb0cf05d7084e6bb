#pragma once

#include <list>
#include <vector>

#include "engine/step/packed_batch.h"
#include "kernels/gpu.h"

namespace oarlock {

// Pins the memory that readers pack their batches in, so that GPUs copy straight from it. A reader
// uses a few blocks in turn, and each is pinned once. Readers do not pin their own, because that
// may wait for an all-reduce which the step's thread has only half begun. Not thread-safe.
class PinnedBatches {
 public:
  // There must be at least one of `gpus`, and they must outlive this.
  explicit PinnedBatches(std::vector<Gpu*> gpus) : gpus_(std::move(gpus)) {}
  PinnedBatches(const PinnedBatches&) = delete;
  ~PinnedBatches() { Drain(); }

  // It waits for the GPUs if the batch's memory is new to it.
  Status Pin(const PackedBatch& batch) {
    if (batch.memory == nullptr || std::ranges::count(blocks_, batch.memory, &Block::memory) > 0)
      return OkStatus();
    Drain();
    blocks_.remove_if([](const Block& block) { return block.memory.use_count() == 1; });
    OARLOCK_ASSIGN(Gpu::Reserved pin, gpus_[0]->Pin(batch.memory.get(), batch.memory_bytes));
    blocks_.push_back({batch.memory, std::move(pin)});
    return OkStatus();
  }

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    Gpu::Reserved pin;  // It goes first.
  };

  void Drain() {
    for (Gpu* gpu : gpus_) gpu->Drain();
  }

  std::vector<Gpu*> gpus_;
  std::list<Block> blocks_;
};

}  // namespace oarlock
