#pragma once

#include <map>
#include <vector>

#include "framework/op.h"
#include "kernels/cuda/device.h"
#include "kernels/ops/matmul.h"

namespace oarlock::cuda {

// Owns the bf16 copies of one run's matrices, so that a matrix is rounded once however many
// products read it. A copy is used again only while its matrix cannot have changed:
// - An op's input is only read. Its copy lasts until the run ends, or an op's output takes that
//   memory.
// - A kernel may overwrite any other matrix in place. Its copy lasts while the GPU is given
//   nothing but products that write elsewhere. If the matrix is an output and the op ends there,
//   the copy lasts as an input's does.
//
// Not thread-safe. After an error, nothing but BeginRun may be called.
class Bf16Copies {
 public:
  // Row-major and packed.
  struct Matrix {
    const float* end() const { return values + rows * columns; }
    bool operator==(const Matrix&) const = default;

    const float* values;
    int64_t rows;
    int64_t columns;
  };

  // Tensor cores want rows that start at multiples of 16 bytes.
  static int64_t Stride(int64_t columns) { return (columns + 7) / 8 * 8; }

  explicit Bf16Copies(CudaDevice* device) : device_(device), memory_(device) {}

  void BeginRun();
  // Call it after each op's kernel.
  void EndOp(const OpContext& op);

  // These two enclose all the work of each product, whether or not it asks for a copy.
  void BeginProduct() { DropIfOverwritten(); }
  void EndProduct(const Gemm& gemm);
  // Queues the rounding, unless there is a copy already. The rows are Stride(columns) apart.
  StatusOr<const uint16_t*> Of(const OpContext& op, const Matrix& matrix);

 private:
  struct Copy {
    Matrix source;
    const uint16_t* rounded;
  };

  void DropIfOverwritten();
  void DropLasting(const Matrix& overlapped);
  void AddLasting(const Copy& copy);

  CudaDevice* device_;
  Arena memory_;
  std::map<const float*, Copy> lasting_;  // By their sources' starts. No two sources overlap.
  std::vector<Copy> transient_;
  uint64_t selections_ = 0;  // The device's, when the last product had been queued.
};

}  // namespace oarlock::cuda
