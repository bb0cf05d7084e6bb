#include "kernels/cpu/gemm.h"

#include <algorithm>

#include <oneapi/dnnl/dnnl.h>

// Declared here because each compiler has its own omp.h, and Debian can hold only one of clang's.
extern "C" void omp_set_num_threads(int threads);

namespace oarlock::cpu {

Status Multiply(const Gemm& gemm) {
  if (gemm.m == 0 || gemm.n == 0 || gemm.k == 0) {
    if (!gemm.accumulate) std::fill_n(gemm.c, gemm.m * gemm.n, 0.0F);
    return OkStatus();
  }
  // oneDNN would start an OpenMP team for each calling thread.
  [[maybe_unused]] thread_local const bool alone = (omp_set_num_threads(1), true);
  const dnnl_status_t status = dnnl_sgemm(
      gemm.transpose_a ? 'T' : 'N', gemm.transpose_b ? 'T' : 'N', gemm.m, gemm.n, gemm.k, 1, gemm.a,
      gemm.a_stride(), gemm.b, gemm.b_stride(), gemm.accumulate ? 1 : 0, gemm.c, gemm.n);
  if (status == dnnl_success) return OkStatus();
  return Error(StatusCode::kInternal, "oneDNN failed with status ", static_cast<int>(status));
}

}  // namespace oarlock::cpu
