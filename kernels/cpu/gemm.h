#pragma once

#include "kernels/ops/matmul.h"

namespace oarlock::cpu {

// On the calling thread. All but the smallest go through oneDNN.
Status Multiply(const Gemm& gemm);
// For a `b` or `c` that is some columns of a wider matrix, whose width is then its stride.
Status Multiply(const Gemm& gemm, int64_t b_stride, int64_t c_stride);

}  // namespace oarlock::cpu
