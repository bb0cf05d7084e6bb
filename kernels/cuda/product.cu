// One matrix product: through cuBLASLt where that is of use, and otherwise by our own kernel.
#include "kernels/cuda/bf16_copies.h"
#include "kernels/cuda/blas.h"
#include "kernels/cuda/launch.cuh"

namespace oarlock::cuda {
namespace {

// How far apart an operand's elements lie, along the axis that the result keeps and the one that
// is summed.
struct Steps {
  int64_t kept;
  int64_t summed;
};

// A column times a row, with the ReLU left out.
Status MultiplyOuter(const OpContext& op, const Gemm& gemm, Epilogue epilogue) {
  return WriteMatrix(DeviceOf(op), gemm.c, gemm.m, gemm.n,
                     [=] OARLOCK_KERNEL(int64_t row, int64_t column) -> float {
                       float value = gemm.a[row] * gemm.b[column];
                       if (epilogue.base != nullptr) value += epilogue.base[row * gemm.n + column];
                       if (epilogue.bias != nullptr) value += epilogue.bias[column];
                       return value;
                     });
}

// Takes any shape, in fp32, and leaves the ReLU out. Each sum is cut into as many interleaved parts
// as fill the GPU. Their number follows from the shape alone, so runs repeat bit for bit.
Status MultiplyDirectly(const OpContext& op, const Gemm& gemm, Epilogue epilogue) {
  constexpr int64_t kLeastTerms = 32;
  constexpr int64_t kEnoughIndices = 1 << 20;
  const int64_t cells = gemm.m * gemm.n;
  const int64_t parts = std::max<int64_t>(
      std::min((gemm.k + kLeastTerms - 1) / kLeastTerms, kEnoughIndices / cells), 1);
  const Steps a = gemm.transpose_a ? Steps{1, gemm.m} : Steps{gemm.k, 1};
  const Steps b = gemm.transpose_b ? Steps{gemm.k, 1} : Steps{1, gemm.n};
  // Neighbouring indices read neighbouring memory: in b, unless it is a mere column.
  const bool parts_adjoin = (gemm.n == 1 ? a : b).summed == 1;
  const Folded folded = parts_adjoin ? Folded{cells, parts, 1} : Folded{1, parts, cells};
  OARLOCK_ASSIGN(float* sums, parts == 1 ? gemm.c : op.Scratch<float>(cells * parts));
  OARLOCK_TRY(Launch(op, cells * parts, [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t cell = parts_adjoin ? i / parts : i % cells;
    const int64_t part = parts_adjoin ? i % parts : i / cells;
    const int64_t row = cell / gemm.n;
    const int64_t column = cell % gemm.n;
    float sum = 0;
    const float* first_a = gemm.a + row * a.kept + part * a.summed;
    const float* first_b = gemm.b + column * b.kept + part * b.summed;
    ReadThenUse<16>(
        (gemm.k - part + parts - 1) / parts,
        [&](int64_t j) { return first_a[j * parts * a.summed] * first_b[j * parts * b.summed]; },
        [&](int64_t, float term) { sum += term; });
    if (part == 0 && epilogue.base != nullptr) sum += epilogue.base[cell];
    if (part == 0 && epilogue.bias != nullptr) sum += epilogue.bias[column];
    sums[i] = sum;
  }));
  return parts == 1 ? OkStatus() : SumMiddle(op, sums, folded, gemm.c);
}

// A matrix as it is stored, in the device's precision.
StatusOr<RowMajorProduct::Operand> OperandOf(const OpContext& op, const Bf16Copies::Matrix& matrix,
                                             bool transpose) {
  if (DeviceOf(op).precision() != Precision::kBf16) {
    return RowMajorProduct::Operand{matrix.values, matrix.columns, transpose};
  }
  OARLOCK_ASSIGN(const uint16_t* rounded, DeviceOf(op).bf16_copies().Of(op, matrix));
  return RowMajorProduct::Operand{rounded, Bf16Copies::Stride(matrix.columns), transpose};
}

// Returns the part of the epilogue that is still to be applied. The ReLU always is, as cuBLASLt's
// would turn a NaN into 0.
StatusOr<Epilogue> QueueProduct(const OpContext& op, const Gemm& gemm, Epilogue epilogue) {
  Epilogue rest{.relu = epilogue.relu};
  // With a vector on any side, memory sets the speed. Rounding to bf16 would only add to it, and
  // cuBLASLt may have no algorithm.
  if (std::min({gemm.m, gemm.n, gemm.k}) > 1) {
    RowMajorProduct product{.c = epilogue.base,
                            .d = gemm.c,
                            .m = gemm.m,
                            .n = gemm.n,
                            .k = gemm.k,
                            .bias = epilogue.bias};
    OARLOCK_ASSIGN(product.a,
                   OperandOf(op, {gemm.a, gemm.transpose_a ? gemm.k : gemm.m, gemm.a_stride()},
                             gemm.transpose_a));
    OARLOCK_ASSIGN(product.b,
                   OperandOf(op, {gemm.b, gemm.transpose_b ? gemm.n : gemm.k, gemm.b_stride()},
                             gemm.transpose_b));
    OARLOCK_ASSIGN(Blas * blas, DeviceOf(op).blas());
    OARLOCK_ASSIGN(bool queued, blas->Multiply(product));
    if (!queued && product.bias != nullptr) {
      OARLOCK_ASSIGN(queued, blas->Multiply(product.WithoutBias()));
      if (queued) rest.bias = product.bias;
    }
    if (queued) return rest;
  }
  OARLOCK_TRY((gemm.k == 1 ? MultiplyOuter : MultiplyDirectly)(op, gemm, epilogue));
  return rest;
}

}  // namespace

Status RunEpilogue(const OpContext& op, Epilogue epilogue, int64_t rows, int64_t width,
                   float* out) {
  return WriteMatrix(
      DeviceOf(op), out, rows, width, [=] OARLOCK_KERNEL(int64_t row, int64_t column) -> float {
        float value = epilogue.base != nullptr ? epilogue.base[row * width + column] : 0;
        if (epilogue.bias != nullptr) value += epilogue.bias[column];
        return epilogue.relu ? Relu(value) : value;
      });
}

Status Multiply(const OpContext& op, const Gemm& gemm, Epilogue epilogue) {
  if (gemm.m == 0 || gemm.n == 0) return OkStatus();
  if (gemm.accumulate) epilogue.base = gemm.c;
  Bf16Copies& copies = DeviceOf(op).bf16_copies();
  copies.BeginProduct();
  OARLOCK_ASSIGN(Epilogue rest, QueueProduct(op, gemm, epilogue));
  if (rest.bias != nullptr || rest.relu) {
    rest.base = gemm.c;
    OARLOCK_TRY(RunEpilogue(op, rest, gemm.m, gemm.n, gemm.c));
  }
  copies.EndProduct(gemm);
  return OkStatus();
}

}  // namespace oarlock::cuda
