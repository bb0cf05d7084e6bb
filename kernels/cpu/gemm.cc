#include "kernels/cpu/gemm.h"

#include <algorithm>
#include <memory>

#include <oneapi/dnnl/dnnl.h>

#include "base/simd.h"
#include "kernels/scalar_math.h"

// Declared here because each compiler has its own omp.h, and Debian can hold only one of clang's.
extern "C" void omp_set_num_threads(int threads);

namespace oarlock::cpu {
namespace {

// oneDNN is slow to start, but it orders its reads better once b is too large for the cache. Many
// rows hide those reads for longer.
bool SuitsOneDnn(const MatrixProduct& product) {
  constexpr int64_t kManyRows = 256;
  return product.k * product.n > (product.m < kManyRows ? 1 << 16 : 1 << 18);
}

OARLOCK_CLONED void AddBias(const MatrixProduct& product) {
  const float* __restrict bias = product.bias;
  const int64_t width = product.n;
  const bool relu = product.relu;
  for (int64_t row = 0; row < product.m; ++row) {
    float* __restrict out = product.c + row * product.c_stride;
    for (int64_t i = 0; i < width; ++i) {
      const float sum = bias != nullptr ? out[i] + bias[i] : out[i];
      out[i] = relu ? Relu(sum) : sum;
    }
  }
}

Status MultiplyWithOneDnn(const MatrixProduct& product) {
  const auto& [a, b, c, c_stride, m, n, k, base, bias, relu] = product;
  for (int64_t row = 0; base != nullptr && base != c && row < m; ++row)
    std::copy_n(base + row * c_stride, n, c + row * c_stride);
  // oneDNN would start an OpenMP team for each calling thread.
  [[maybe_unused]] thread_local const bool alone = (omp_set_num_threads(1), true);
  // A matrix of one row or one column can have two strides of 1.
  const bool plain_a = a.column_stride == 1 && a.row_stride >= k;
  const bool plain_b = b.column_stride == 1 && b.row_stride >= n;
  const dnnl_status_t status =
      dnnl_sgemm(plain_a ? 'N' : 'T', plain_b ? 'N' : 'T', m, n, k, 1, a.values,
                 plain_a ? a.row_stride : a.column_stride, b.values,
                 plain_b ? b.row_stride : b.column_stride, base != nullptr ? 1 : 0, c, c_stride);
  if (status != dnnl_success)
    return Error(StatusCode::kInternal, "oneDNN failed with status ", static_cast<int>(status));
  if (bias != nullptr || relu) AddBias(product);
  return OkStatus();
}

// One column would use one lane of each vector. As the row of the transposed product, it fills
// them.
MatrixProduct WithFullVectors(MatrixProduct product) {
  if (product.n != 1 || product.c_stride != 1 || product.a.row_stride != 1 ||
      product.bias != nullptr) {
    return product;
  }
  product.a = std::exchange(product.b, product.a.Transposed()).Transposed();
  product.c_stride = product.n = std::exchange(product.m, 1);
  return product;
}

struct alignas(64) Panel {
  float values[MatrixProduct::kPanelFloats];
};

}  // namespace

MatrixProduct ProductOf(const Gemm& gemm) {
  const Strided a = {gemm.a, gemm.a_stride()};
  const Strided b = {gemm.b, gemm.b_stride()};
  return {.a = gemm.transpose_a ? a.Transposed() : a,
          .b = gemm.transpose_b ? b.Transposed() : b,
          .c = gemm.c,
          .c_stride = gemm.n,
          .m = gemm.m,
          .n = gemm.n,
          .k = gemm.k,
          .base = gemm.accumulate ? gemm.c : nullptr};
}

Status Multiply(const MatrixProduct& product) {
  if (product.m == 0 || product.n == 0) return OkStatus();
  if (SuitsOneDnn(product)) return MultiplyWithOneDnn(product);
  thread_local const auto panel = std::make_unique<Panel>();
  WidestRoutines().multiply(WithFullVectors(product), panel->values);
  return OkStatus();
}

}  // namespace oarlock::cpu
