#include "framework/device.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/limits.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace oarlock {
namespace {

size_t UsableBytes() {
  return std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), ReadLimits().bytes);
}

}  // namespace

Status Device::Copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
  return OkStatus();
}

CpuDevice::CpuDevice() {
  static const size_t usable_bytes = UsableBytes();
  capacity_ = usable_bytes / 3;
}

StatusOr<int> CpuDevice::CountLocal() const { return UsableCores(); }

StatusOr<void*> CpuDevice::Allocate(size_t bytes) {
  if (void* memory = std::aligned_alloc(kAlignment, Aligned(bytes))) return memory;
  return Error(StatusCode::kResourceExhausted, "out of memory: wanted ", bytes, " more bytes, and ",
               DescribeTightestLimit(), "; lower train.batch_size or the model's size");
}

void CpuDevice::Free(void* memory) { std::free(memory); }

void Arena::Release() {
  for (void* block : blocks_) device_->Free(block);
  blocks_.clear();
  block_bytes_ = used_bytes_ = round_bytes_ = 0;
}

StatusOr<void*> Arena::Allocate(size_t bytes) {
  if (device_->separates_tensors()) {
    OARLOCK_ASSIGN(void* block, device_->Allocate(bytes));
    return blocks_.emplace_back(block);
  }
  bytes = Device::Aligned(bytes);
  if (used_bytes_ + bytes > block_bytes_) {
    if (round_bytes_ + bytes > device_->capacity()) {
      return Error(StatusCode::kResourceExhausted, "out of memory: wanted ", bytes,
                   " more bytes, but one run may use ", device_->capacity(),
                   "; lower train.batch_size or the model's size");
    }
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
  if (blocks_.size() > 1 || device_->separates_tensors()) {
    next_block_bytes_ = round_bytes_ + round_bytes_ / 4;  // Ragged batches vary in size.
    Release();
  }
  used_bytes_ = round_bytes_ = 0;
}

}  // namespace oarlock
