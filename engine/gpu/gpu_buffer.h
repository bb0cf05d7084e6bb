#pragma once

#include "kernels/gpu.h"

namespace oarlock {

// Pinned or fixed memory for values that travel in each step, and whose size varies. Every stream
// may use it. The GPU must outlive it. Not thread-safe.
class GpuBuffer {
 public:
  GpuBuffer(Gpu* gpu, Gpu::Memory kind) : gpu_(gpu), kind_(kind) {}

  // If it has to grow, it waits for its own GPU and loses the content.
  Status Fit(size_t bytes) {
    if (bytes <= bytes_ && memory_ != nullptr) return OkStatus();
    gpu_->Drain();
    memory_.reset();
    bytes_ = bytes + bytes / 4;  // The number of distinct keys varies.
    OARLOCK_ASSIGN(memory_, gpu_->Reserve(kind_, bytes_));
    return OkStatus();
  }

  template <typename T = float>
  T* get() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  Gpu* gpu_;
  Gpu::Memory kind_;
  Gpu::Reserved memory_;
  size_t bytes_ = 0;
};

}  // namespace oarlock
