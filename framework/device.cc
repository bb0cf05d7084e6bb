#include "framework/device.h"

#include <algorithm>
#include <cstdlib>

namespace oarlock {
namespace {

size_t Aligned(size_t bytes) {
  return (std::max<size_t>(bytes, 1) + Device::kAlignment - 1) & ~(Device::kAlignment - 1);
}

}  // namespace

StatusOr<void*> CpuDevice::Allocate(size_t bytes) {
  if (void* memory = std::aligned_alloc(kAlignment, Aligned(bytes))) return memory;
  return Error(StatusCode::kResourceExhausted, "out of memory: wanted ", bytes,
               " more bytes; lower train.batch_size or the model's size");
}

void CpuDevice::Free(void* memory) { std::free(memory); }

Arena::~Arena() {
  for (void* block : blocks_) device_->Free(block);
}

StatusOr<void*> Arena::Allocate(size_t bytes) {
  bytes = Aligned(bytes);
  if (used_bytes_ + bytes > block_bytes_) {
    const size_t block_bytes = std::max(bytes, next_block_bytes_);
    OARLOCK_ASSIGN(void* block, device_->Allocate(block_bytes));
    blocks_.push_back(block);
    block_bytes_ = block_bytes;
    used_bytes_ = next_block_bytes_ = 0;
  }
  void* memory = static_cast<char*>(blocks_.back()) + used_bytes_;
  used_bytes_ += bytes;
  round_bytes_ += bytes;
  return memory;
}

void Arena::Reset() {
  if (blocks_.size() > 1) {
    for (void* block : blocks_) device_->Free(block);
    blocks_.clear();
    block_bytes_ = 0;
    next_block_bytes_ = round_bytes_ + round_bytes_ / 4;  // Ragged batches vary in size.
  }
  used_bytes_ = round_bytes_ = 0;
}

}  // namespace oarlock
