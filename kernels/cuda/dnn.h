// What the kernels that call cuDNN share.
#pragma once

#include <cudnn.h>

#include <memory>

#include "kernels/cuda/device.h"
#include "kernels/cuda/owned.h"

namespace oarlock::cuda {

// cuDNN writes kOne times its result plus kZero times what the output held.
inline constexpr float kOne = 1;
inline constexpr float kZero = 0;

Status Check(cudnnStatus_t status, const char* what);

// cuDNN, on the device's compute stream.
class Dnn {
 public:
  static StatusOr<std::unique_ptr<Dnn>> Start(CudaDevice* device);
  cudnnHandle_t get() const { return handle_.get(); }

 private:
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

// Pooling refuses more than 65,535 images. Calls body(first image, count) for runs that it takes.
template <typename Body>
Status ForEachRun(int64_t images, Body body) {
  constexpr int64_t kMostImages = 1 << 15;
  for (int64_t first = 0; first < images; first += kMostImages) {
    OARLOCK_TRY(body(first, std::min(kMostImages, images - first)));
  }
  return OkStatus();
}

inline float* FromImage(const Tensor& images, int64_t first) {
  return images.floats() + first * Product(images.shape, 1);
}

// Packed fp32 [N, C, H, W]. cuDNN takes no empty tensor.
class DnnTensor : public Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> {
 public:
  Status Describe(const Shape& shape);
};

}  // namespace oarlock::cuda
