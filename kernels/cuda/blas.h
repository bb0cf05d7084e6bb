// Matrix products through cuBLASLt.
#pragma once

#include <memory>

#include "kernels/cuda/device.h"

namespace oarlock::cuda {

// d = op(a) * op(b) + c + bias. All are row-major; op(a) is [m, k] and op(b) is [k, n]. None of the
// sizes may be 0.
struct RowMajorProduct {
  struct Operand {
    const void* values;  // bf16 if the device's precision is, and otherwise fp32.
    int64_t stride;
    bool transpose;
  };

  RowMajorProduct WithoutBias() const { return {a, b, c, d, m, n, k, nullptr}; }

  Operand a;
  Operand b;
  const float* c;  // Null, or packed as d is. It may be d.
  float* d;
  int64_t m;
  int64_t n;
  int64_t k;
  const float* bias;  // Null, or one for each column.
};

class Blas {
 public:
  static StatusOr<std::unique_ptr<Blas>> Start(CudaDevice* device);
  virtual ~Blas() = default;

  // Returns false, with nothing queued, if cuBLAS has no algorithm for this product. With a bias,
  // it may still have one for the product alone.
  virtual StatusOr<bool> Multiply(const RowMajorProduct& product) = 0;
};

}  // namespace oarlock::cuda
