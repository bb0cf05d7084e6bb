#pragma once

#include "kernels/cpu/vector/routines.h"
#include "kernels/ops/matmul.h"

namespace oarlock::cpu {

MatrixProduct ProductOf(const Gemm& gemm);

// On the calling thread. The largest go through oneDNN. One of a's strides must be 1.
Status Multiply(const MatrixProduct& product);
inline Status Multiply(const Gemm& gemm) { return Multiply(ProductOf(gemm)); }

}  // namespace oarlock::cpu
