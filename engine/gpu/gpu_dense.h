#pragma once

#include <vector>

#include "engine/restore/dense_state.h"
#include "kernels/gpu.h"

namespace oarlock {

// A GPU's copy of the dense parameters and their optimizer state. Always fp32. It owns that copy,
// whose values are unknown after an error. Not thread-safe.
class GpuDense {
 public:
  // `host` gives the layout, and must outlive this.
  GpuDense(Gpu* gpu, DenseState* host) : gpu_(gpu), host_(host), memory_(gpu) {}
  GpuDense(const GpuDense&) = delete;
  ~GpuDense() { gpu_->Drain(); }

  // These two wait for the GPU.
  Status Upload();
  Status Download();
  // Sends up the weights alone. The last transfer must have been waited for.
  Status QueueWeights();

  float* weights(size_t parameter) const { return values_ + offsets_[parameter]; }
  // `gradients` are on the GPU, laid out as the host's weights.
  Status Apply(const Update& update, const float* gradients) const;
  // The same for gradients in host memory. It waits until they are on the GPU.
  Status ApplyFromHost(const Update& update, const float* gradients);

 private:
  float* staging() const { return static_cast<float*>(staging_.get()); }
  size_t bytes() const { return (offsets_.back() + host_->state.size()) * sizeof(float); }

  Gpu* gpu_;
  DenseState* host_;
  Arena memory_;
  Gpu::Reserved staging_;  // Laid out as values_.
  // Each parameter, aligned as cuBLAS's fastest kernels need, and then all state.
  float* values_ = nullptr;
  std::vector<size_t> offsets_ = {0};
  float* uploaded_gradients_ = nullptr;  // Null until ApplyFromHost needs it.
};

}  // namespace oarlock
