#include "kernels/cpu/gemm.h"

#include <algorithm>

#include <oneapi/dnnl/dnnl.h>

#include "base/simd.h"

// Declared here because each compiler has its own omp.h, and Debian can hold only one of clang's.
extern "C" void omp_set_num_threads(int threads);

namespace oarlock::cpu {
namespace {

// With more rows, oneDNN wins back the time that it takes to start.
constexpr int64_t kMostFewRows = 2;

// c[0, 8 * kVectors) += a * those columns of b.
template <size_t kVectors>
OARLOCK_INLINE void AddColumns(const float* a, const float* b, int64_t k, int64_t stride,
                               float* c) {
  simd::Floats sums[kVectors];
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) sums[v] = simd::At(c + v * simd::kLanes);
  for (int64_t i = 0; i < k; ++i, b += stride) {
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) sums[v] += a[i] * simd::At(b + v * simd::kLanes);
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) simd::At(c + v * simd::kLanes) = sums[v];
}

// c += a * b, for one row of a.
OARLOCK_CLONED void AddRowProduct(const float* a, const float* b, int64_t k, int64_t n,
                                  int64_t stride, float* c) {
  int64_t column = 0;
  for (; column + 64 <= n; column += 64) AddColumns<8>(a, b + column, k, stride, c + column);
  for (; column + 32 <= n; column += 32) AddColumns<4>(a, b + column, k, stride, c + column);
  for (; column + 8 <= n; column += 8) AddColumns<1>(a, b + column, k, stride, c + column);
  for (; column < n; ++column) {
    float sum = c[column];
    for (int64_t i = 0; i < k; ++i) sum += a[i] * b[i * stride + column];
    c[column] = sum;
  }
}

// Walking down the columns of a larger b would miss the cache.
bool HasFewRows(const Gemm& gemm) {
  constexpr int64_t kMostWeights = 65536;
  return gemm.m <= kMostFewRows && gemm.k * gemm.n <= kMostWeights && !gemm.transpose_a &&
         !gemm.transpose_b;
}

}  // namespace

Status Multiply(const Gemm& gemm) { return Multiply(gemm, gemm.b_stride(), gemm.n); }

Status Multiply(const Gemm& gemm, int64_t b_stride, int64_t c_stride) {
  const bool is_empty = gemm.m == 0 || gemm.n == 0 || gemm.k == 0;
  if (is_empty || HasFewRows(gemm)) {
    for (int64_t row = 0; row < gemm.m && gemm.n > 0; ++row) {
      float* c = gemm.c + row * c_stride;
      if (!gemm.accumulate) std::fill_n(c, gemm.n, 0.0F);
      if (!is_empty) AddRowProduct(gemm.a + row * gemm.k, gemm.b, gemm.k, gemm.n, b_stride, c);
    }
    return OkStatus();
  }
  // oneDNN would start an OpenMP team for each calling thread.
  [[maybe_unused]] thread_local const bool alone = (omp_set_num_threads(1), true);
  const dnnl_status_t status = dnnl_sgemm(
      gemm.transpose_a ? 'T' : 'N', gemm.transpose_b ? 'T' : 'N', gemm.m, gemm.n, gemm.k, 1, gemm.a,
      gemm.a_stride(), gemm.b, b_stride, gemm.accumulate ? 1 : 0, gemm.c, c_stride);
  if (status == dnnl_success) return OkStatus();
  return Error(StatusCode::kInternal, "oneDNN failed with status ", static_cast<int>(status));
}

}  // namespace oarlock::cpu
