// An index is a row and one of its fields. Each device has its own kernel for the gradient.
#pragma once

#include "kernels/ops/matmul.h"
#include "kernels/portable/portable.h"

namespace oarlock::portable {

// Where pairwise_dots finds a vector in X, and a pair in Out.
struct FieldPairs {
  static FieldPairs Of(const OpContext& op) {
    const int64_t fields = op.Attr<int32_t>(FmPairwiseOp::kFields);
    return {fields, op.In(0).shape[1] / fields};
  }

  OARLOCK_ANYWHERE int64_t Vector(int64_t row, int64_t field) const {
    return (row * fields + field) * dim;
  }
  OARLOCK_ANYWHERE int64_t Pair(int64_t row, int64_t later, int64_t earlier) const {
    return row * (fields * (fields - 1) / 2) + later * (later - 1) / 2 + earlier;
  }

  int64_t fields;
  int64_t dim;
};

template <typename On>
Status PairwiseDots(const OpContext& op) {
  const FieldPairs at = FieldPairs::Of(op);
  const float* x = op.In(0).floats();
  float* out = op.Out().floats();
  return On::Grid(op, op.In(0).shape[0], at.fields, [=] OARLOCK_KERNEL(int64_t row, int64_t i) {
    const float* own = x + at.Vector(row, i);
    for (int64_t j = 0; j < i; ++j) {
      const float* other = x + at.Vector(row, j);
      float dot = 0;
      for (int64_t k = 0; k < at.dim; ++k) dot += own[k] * other[k];
      out[at.Pair(row, i, j)] = dot;
    }
  });
}

}  // namespace oarlock::portable
