#include "kernels/ops/matmul.h"

#include <algorithm>

#include "base/simd.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/kernels.h"
#include "kernels/scalar_math.h"

namespace oarlock::cpu {
namespace {

Status MultiplyBack(const Gemm& forward, const float* c_grad, const Tensor* a_grad,
                    const Tensor* b_grad) {
  if (b_grad != nullptr) {
    OARLOCK_TRY(Multiply(forward.GradientOfB(c_grad, b_grad->floats())));
  }
  return a_grad != nullptr ? Multiply(forward.GradientOfA(c_grad, a_grad->floats())) : OkStatus();
}

template <typename Op>
Status Matmul(const OpContext& op) {
  return Multiply(Op::GemmOf(op, op.Out()));
}

template <typename Op>
Status MatmulGrad(const OpContext& op) {
  return MultiplyBack(Op::GemmOf(op, op.OutGrad()), op.OutGrad().floats(), op.InGrad(Op::kX),
                      op.InGrad(Op::kY));
}

Status FusedDense(const OpContext& op) {
  const Tensor& out = op.Out();
  const size_t inputs = op.Ins(FusedDenseOp::kX).size();
  const auto base = op.Ins(FusedDenseOp::kBase);
  const float* so_far = base.empty() ? nullptr : base[0]->floats();
  // With no input, a product of no terms adds the bias.
  for (size_t i = 0; i < std::max<size_t>(inputs, 1); ++i) {
    MatrixProduct product =
        ProductOf(i < inputs ? FusedDenseOp::GemmOf(op, i, out)
                             : Gemm{.c = out.floats(), .m = out.shape[0], .n = out.shape[1]});
    product.base = std::exchange(so_far, out.floats());
    if (i + 1 >= inputs) {
      product.bias = op.In(FusedDenseOp::kBias).floats();
      product.relu = op.Attr<bool>(FusedDenseOp::kRelu);
    }
    OARLOCK_TRY(Multiply(product));
  }
  return OkStatus();
}

OARLOCK_CLONED void MaskGradient(const float* out, const float* out_grad, int64_t size,
                                 float* __restrict masked) {
  for (int64_t i = 0; i < size; ++i) masked[i] = ReluGrad(out[i], out_grad[i]);
}

OARLOCK_CLONED void SumRows(const float* values, int64_t rows, int64_t width, float* sum) {
  std::fill_n(sum, width, 0.0F);
  for (int64_t row = 0; row < rows; ++row) simd::Add(sum, values + row * width, width);
}

Status FusedDenseGrad(const OpContext& op) {
  const Tensor& out = op.ForwardOut();
  const float* grad = op.OutGrad().floats();
  const Tensor* base_grad = op.InGrad(FusedDenseOp::kBase);
  if (op.Attr<bool>(FusedDenseOp::kRelu)) {
    OARLOCK_ASSIGN(float* masked,
                   base_grad != nullptr ? base_grad->floats() : op.Scratch<float>(out.size()));
    MaskGradient(out.floats(), grad, out.size(), masked);
    grad = masked;
  } else if (base_grad != nullptr) {
    std::copy_n(grad, out.size(), base_grad->floats());
  }
  if (const Tensor* bias_grad = op.InGrad(FusedDenseOp::kBias)) {
    SumRows(grad, out.shape[0], out.shape[1], bias_grad->floats());
  }
  for (size_t i = 0; i < op.Ins(FusedDenseOp::kX).size(); ++i) {
    OARLOCK_TRY(MultiplyBack(FusedDenseOp::GemmOf(op, i, out), grad, op.InGrad(FusedDenseOp::kX, i),
                             op.InGrad(FusedDenseOp::kW, i)));
  }
  return OkStatus();
}

// The pairwise term is a sum over the vectors' components, taken here one or eight at a time. Each
// field meets the sum of those before it.
template <typename T>
OARLOCK_INLINE void AddPairs(const float* x, int64_t fields, int64_t dim, T& pairs) {
  T sum = {};
  for (int64_t field = 0; field < fields; ++field, x += dim) {
    T value;
    std::memcpy(&value, x, sizeof(T));
    pairs += value * sum;
    sum += value;
  }
}

template <typename T>
OARLOCK_INLINE void PairsGrad(const float* x, int64_t fields, int64_t dim, float out_grad,
                              float* x_grad) {
  T sum = {};
  T value;
  for (int64_t field = 0; field < fields; ++field) {
    std::memcpy(&value, x + field * dim, sizeof(T));
    sum += value;
  }
  for (int64_t field = 0; field < fields; ++field) {
    std::memcpy(&value, x + field * dim, sizeof(T));
    value = (sum - value) * out_grad;
    std::memcpy(x_grad + field * dim, &value, sizeof(T));
  }
}

using Eight = float __attribute__((vector_size(8 * sizeof(float))));

OARLOCK_CLONED Status FmPairwise(const OpContext& op) {
  const Tensor& x = op.In(0);
  const int64_t fields = op.Attr<int32_t>(FmPairwiseOp::kFields);
  const int64_t dim = x.shape[1] / fields;
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const float* values = x.floats() + row * fields * dim;
    Eight eight = {};
    float pairs = 0;
    int64_t i = 0;
    for (; i + 8 <= dim; i += 8) AddPairs(values + i, fields, dim, eight);
    for (; i < dim; ++i) AddPairs(values + i, fields, dim, pairs);
    for (int lane = 0; lane < 8; ++lane) pairs += eight[lane];
    op.Out().floats()[row] = pairs;
  }
  return OkStatus();
}

OARLOCK_CLONED Status FmPairwiseGrad(const OpContext& op) {
  const Tensor* grad = op.InGrad(0);
  if (grad == nullptr) return OkStatus();
  const int64_t fields = op.Attr<int32_t>(FmPairwiseOp::kFields);
  const int64_t dim = grad->shape[1] / fields;
  const float* out_grad = op.OutGrad().floats();
  for (int64_t row = 0; row < grad->shape[0]; ++row) {
    const float* x = op.In(0).floats() + row * fields * dim;
    float* x_grad = grad->floats() + row * fields * dim;
    int64_t i = 0;
    for (; i + 8 <= dim; i += 8) PairsGrad<Eight>(x + i, fields, dim, out_grad[row], x_grad + i);
    for (; i < dim; ++i) PairsGrad<float>(x + i, fields, dim, out_grad[row], x_grad + i);
  }
  return OkStatus();
}

FieldVectors FieldsOf(const OpContext& op) {
  const Tensor& x = op.In(0);
  const int64_t fields = op.Attr<int32_t>(FmPairwiseOp::kFields);
  return {x.floats(), x.shape[0], fields, x.shape[1] / fields};
}

Status PairwiseDots(const OpContext& op) {
  const FieldVectors x = FieldsOf(op);
  OARLOCK_ASSIGN(float* scratch, op.Scratch<float>(x.scratch_floats()));
  WidestRoutines().dots(x, op.Out().floats(), scratch);
  return OkStatus();
}

Status PairwiseDotsGrad(const OpContext& op) {
  if (const Tensor* grad = op.InGrad(0))
    WidestRoutines().dots_grad(FieldsOf(op), op.OutGrad().floats(), grad->floats());
  return OkStatus();
}

}  // namespace

void AddMatmulKernels(OpRegistry& registry) {
  AddKernels(registry, {{"mul", Matmul<MulOp>},
                        {"mul_grad", MatmulGrad<MulOp>},
                        {"matmul_v2", Matmul<MatmulOp>},
                        {"matmul_v2_grad", MatmulGrad<MatmulOp>},
                        {"fused_dense", FusedDense},
                        {"fused_dense_grad", FusedDenseGrad},
                        {"fm_pairwise", FmPairwise},
                        {"fm_pairwise_grad", FmPairwiseGrad},
                        {"pairwise_dots", PairwiseDots},
                        {"pairwise_dots_grad", PairwiseDotsGrad}});
}

}  // namespace oarlock::cpu
