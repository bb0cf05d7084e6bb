// fused_multiply_add. An index is an element of X.
#pragma once

#include "kernels/portable/portable.h"

namespace oarlock::portable {

template <typename On>
Status MultiplyAdd(const OpContext& op) {
  const float* x = op.In(0).floats();
  const float* y = op.In(1).floats();
  const float* z = op.In(2).floats();
  float* out = op.Out().floats();
  return On::Grid(op, 1, op.Out().size(),
                  [=] OARLOCK_KERNEL(int64_t, int64_t i) { out[i] = x[i] * y[i] + z[i]; });
}

template <typename On>
Status MultiplyAddGrad(const OpContext& op) {
  const float* x = op.In(0).floats();
  const float* y = op.In(1).floats();
  const float* out_grad = op.OutGrad().floats();
  const auto floats_of = [](const Tensor* grad) {
    return grad != nullptr ? grad->floats() : nullptr;
  };
  float* x_grad = floats_of(op.InGrad(0));
  float* y_grad = floats_of(op.InGrad(1));
  float* z_grad = floats_of(op.InGrad(2));
  return On::Grid(op, 1, op.OutGrad().size(), [=] OARLOCK_KERNEL(int64_t, int64_t i) {
    const float grad = out_grad[i];
    if (x_grad != nullptr) x_grad[i] = grad * y[i];
    if (y_grad != nullptr) y_grad[i] = grad * x[i];
    if (z_grad != nullptr) z_grad[i] = grad;
  });
}

}  // namespace oarlock::portable
