// fused_comparison. An index is an element of X.
#pragma once

#include "kernels/portable/portable.h"

namespace oarlock::portable {

template <typename On>
Status Comparison(const OpContext& op) {
  const float* x = op.In(0).floats();
  const float* y = op.In(1).floats();
  const int64_t width = op.In(0).shape[1];
  float* out = op.Out().floats();
  return On::Grid(op, op.In(0).shape[0], width, [=] OARLOCK_KERNEL(int64_t row, int64_t column) {
    const float first = x[row * width + column];
    const float second = y[row * width + column];
    float* own = out + row * 4 * width + column;
    own[0] = first;
    own[width] = second;
    own[2 * width] = first - second;
    own[3 * width] = first * second;
  });
}

// The gradient of X if `slot` is 0, and of Y if it is 1.
template <typename On>
Status ComparisonGradOf(const OpContext& op, int slot) {
  if (op.InGrad(slot) == nullptr) return OkStatus();
  const float* other = op.In(1 - slot).floats();
  const float* out_grad = op.OutGrad().floats();
  const int64_t width = op.In(0).shape[1];
  const float sign = slot == 0 ? 1 : -1;
  float* grad = op.InGrad(slot)->floats();
  return On::Grid(op, op.In(0).shape[0], width, [=] OARLOCK_KERNEL(int64_t row, int64_t column) {
    const float* own = out_grad + row * 4 * width + column;
    const int64_t i = row * width + column;
    grad[i] = own[slot * width] + sign * own[2 * width] + other[i] * own[3 * width];
  });
}

template <typename On>
Status ComparisonGrad(const OpContext& op) {
  OARLOCK_TRY(ComparisonGradOf<On>(op, 0));
  return ComparisonGradOf<On>(op, 1);
}

}  // namespace oarlock::portable
