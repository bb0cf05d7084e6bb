// cuDNN's softmax.
#include <algorithm>
#include <cmath>

#include "tests/gpu/emulator/dnn.h"

namespace oarlock::emulator {
namespace {

cudnnStatus_t CheckSoftmax(cudnnSoftmaxAlgorithm_t algorithm, cudnnSoftmaxMode_t mode) {
  OARLOCK_REQUIRE(algorithm == CUDNN_SOFTMAX_ACCURATE && mode == CUDNN_SOFTMAX_MODE_CHANNEL,
                  kNotSupported, "only the accurate softmax over channels is emulated");
  return kDnnOk;
}

// Calls visit(the indices of one pixel in all channels).
template <typename Visit>
void ForEachPixel(const Tensor& shape, Visit visit) {
  const int64_t area = shape.h * shape.w;
  std::vector<int64_t> indices(shape.c);
  for (int64_t pixel = 0; pixel < shape.n * area; ++pixel) {
    for (int64_t c = 0; c < shape.c; ++c) indices[c] = shape.At(pixel / area, c, 0, pixel % area);
    visit(indices);
  }
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnSoftmaxForward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                                  cudnnSoftmaxMode_t mode, const void* alpha,
                                  cudnnTensorDescriptor_t x_shape, const void* x, const void* beta,
                                  cudnnTensorDescriptor_t y_shape, void* y) {
  const Call call;
  Tensor shape;
  Blend blend;
  OARLOCK_PASS_ON(CheckSoftmax(algorithm, mode));
  OARLOCK_PASS_ON(GetShape({x_shape, y_shape}, shape));
  OARLOCK_PASS_ON(GetBlend(alpha, beta, blend));
  return Queue(handle, {{x, shape.bytes()}, {y, shape.bytes(), true, x}}, [=] {
    ForEachPixel(shape, [&](const std::vector<int64_t>& indices) {
      double largest = -HUGE_VAL;
      double sum = 0;
      for (const int64_t i : indices) largest = std::max(largest, Read(x, i));
      for (const int64_t i : indices) sum += std::exp(Read(x, i) - largest);
      for (const int64_t i : indices) blend.Store(std::exp(Read(x, i) - largest) / sum, y, i);
    });
  });
}

cudnnStatus_t cudnnSoftmaxBackward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                                   cudnnSoftmaxMode_t mode, const void* alpha,
                                   cudnnTensorDescriptor_t y_shape, const void* y,
                                   cudnnTensorDescriptor_t dy_shape, const void* dy,
                                   const void* beta, cudnnTensorDescriptor_t dx_shape, void* dx) {
  const Call call;
  Tensor shape;
  Blend blend;
  OARLOCK_PASS_ON(CheckSoftmax(algorithm, mode));
  OARLOCK_PASS_ON(GetShape({y_shape, dy_shape, dx_shape}, shape));
  OARLOCK_PASS_ON(GetBlend(alpha, beta, blend));
  const size_t bytes = shape.bytes();
  return Queue(handle, {{y, bytes}, {dy, bytes}, {dx, bytes, true, dy}}, [=] {
    ForEachPixel(shape, [&](const std::vector<int64_t>& indices) {
      double dot = 0;
      for (const int64_t i : indices) dot += Read(y, i) * Read(dy, i);
      for (const int64_t i : indices) blend.Store(Read(y, i) * (Read(dy, i) - dot), dx, i);
    });
  });
}

}  // extern "C"
}  // namespace oarlock::emulator
