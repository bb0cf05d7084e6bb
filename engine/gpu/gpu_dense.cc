#include "engine/gpu/gpu_dense.h"

#include <algorithm>

namespace oarlock {

Status GpuDense::Upload() {
  for (const DenseState::Matrix& matrix : host_->matrices) {
    const size_t bytes = Device::Aligned(matrix.rows * matrix.width * sizeof(float));
    offsets_.push_back(offsets_.back() + bytes / sizeof(float));
  }
  OARLOCK_ASSIGN(values_, memory_.Take<float>(offsets_.back() + host_->state.size()));
  OARLOCK_ASSIGN(staging_, gpu_->Reserve(Gpu::Memory::kPinned, bytes()));
  OARLOCK_TRY(QueueWeights());
  const size_t state = offsets_.back();
  std::ranges::copy(host_->state, staging() + state);
  OARLOCK_TRY(gpu_->compute().Copy(values_ + state, staging() + state,
                                   host_->state.size() * sizeof(float)));
  return gpu_->compute().Wait();
}

Status GpuDense::QueueWeights() {
  for (size_t i = 0; i < host_->matrices.size(); ++i) {
    const DenseState::Matrix& matrix = host_->matrices[i];
    std::copy_n(&host_->weights[matrix.weights_offset], matrix.rows * matrix.width,
                staging() + offsets_[i]);
  }
  return gpu_->compute().Copy(values_, staging(), offsets_.back() * sizeof(float));
}

Status GpuDense::Download() {
  OARLOCK_TRY(gpu_->compute().Copy(staging(), values_, bytes()));
  OARLOCK_TRY(gpu_->compute().Wait());
  for (size_t i = 0; i < host_->matrices.size(); ++i) {
    const DenseState::Matrix& matrix = host_->matrices[i];
    std::copy_n(staging() + offsets_[i], matrix.rows * matrix.width,
                &host_->weights[matrix.weights_offset]);
  }
  std::copy_n(staging() + offsets_.back(), host_->state.size(), host_->state.data());
  return OkStatus();
}

Status GpuDense::Apply(const Update& update, const float* gradients) const {
  for (size_t i = 0; i < host_->matrices.size(); ++i) {
    const DenseState::Matrix& matrix = host_->matrices[i];
    OARLOCK_TRY(gpu_->Apply(matrix.Own(update), matrix.rows, matrix.width,
                            gradients + matrix.weights_offset, weights(i),
                            values_ + offsets_.back() + matrix.state_offset));
  }
  return OkStatus();
}

Status GpuDense::ApplyFromHost(const Update& update, const float* gradients) {
  const size_t floats = host_->weights.size();
  if (uploaded_gradients_ == nullptr) {
    OARLOCK_ASSIGN(uploaded_gradients_, memory_.Take<float>(floats));
  }
  OARLOCK_TRY(gpu_->Upload(uploaded_gradients_, gradients, floats * sizeof(float)));
  return Apply(update, uploaded_gradients_);
}

}  // namespace oarlock
