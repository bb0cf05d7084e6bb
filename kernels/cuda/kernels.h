// CUDA kernels queue their work on the GPU's compute stream. Only those that need a value or
// offsets on the host wait for it.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "framework/op.h"
#include "kernels/cuda/device.h"
#include "kernels/ops/matmul.h"
#include "kernels/ops/shape_checks.h"

namespace oarlock::cuda {

void AddBatchNormKernels(OpRegistry& registry);
void AddElementwiseKernels(OpRegistry& registry);
void AddEmbeddingKernels(OpRegistry& registry);
void AddImageKernels(OpRegistry& registry);
void AddLayoutKernels(OpRegistry& registry);
void AddMatmulKernels(OpRegistry& registry);
void AddNormalizeKernels(OpRegistry& registry);
void AddPortableKernels(OpRegistry& registry);

inline void AddKernels(OpRegistry& registry,
                       std::initializer_list<std::pair<std::string_view, Kernel>> kernels) {
  for (const auto& [type, kernel] : kernels) registry.AddKernel(type, Gpu::kKind, kernel);
}

inline CudaDevice& DeviceOf(const OpContext& op) { return static_cast<CudaDevice&>(*op.device); }

// What the kernels of several files are made of.

// `to` may be null.
inline Status CopyFloats(const OpContext& op, const Tensor* to, const Tensor& from) {
  if (to == nullptr) return OkStatus();
  return DeviceOf(op).compute().Copy(to->data, from.data, from.bytes());
}

// `tensor` may be null.
inline Status FillZeros(const OpContext& op, const Tensor* tensor) {
  return tensor == nullptr ? OkStatus() : DeviceOf(op).Fill(tensor->floats(), tensor->size(), 0);
}

// out[outer, inner] is `factor` times the sum along the middle axis, in a fixed order.
Status SumMiddle(const OpContext& op, const float* values, Folded folded, float* out,
                 float factor = 1);

// What follows a product. Either pointer may be null.
struct Epilogue {
  const float* base = nullptr;  // Shaped like the result, and added to it.
  const float* bias = nullptr;  // Added to every row.
  bool relu = false;
};
// The epilogue alone, as if the product were zero.
Status RunEpilogue(const OpContext& op, Epilogue epilogue, int64_t rows, int64_t width, float* out);
Status Multiply(const OpContext& op, const Gemm& gemm, Epilogue epilogue = {});

// For each of [outer] rows, the sum of the dot products of all pairs of its [middle] vectors.
// Unless `sums` is null, it gets the sum of each row's vectors.
Status Pairwise(const OpContext& op, const float* x, Folded folded, float* out,
                float* sums = nullptr);

}  // namespace oarlock::cuda
