#pragma once

#include "kernels/ops/matmul.h"

namespace oarlock::cpu {

// Through oneDNN, on the calling thread.
Status Multiply(const Gemm& gemm);

}  // namespace oarlock::cpu
