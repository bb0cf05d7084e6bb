#include "kernels/cuda/on_cuda.cuh"
#include "kernels/cuda/sums.cuh"

namespace oarlock::cuda {

// Each component is summed on its own first: every vector meets the sum of those before it.
Status Pairwise(const OpContext& op, const float* x, Folded folded, float* out, float* sums) {
  const int64_t fields = folded.middle;
  const int64_t dim = folded.inner;
  OARLOCK_ASSIGN(float* components, op.Scratch<float>(folded.outer * dim));
  OARLOCK_TRY(Launch(op, folded.outer * dim, [=] OARLOCK_KERNEL(int64_t i) {
    const float* values = x + i / dim * fields * dim + i % dim;
    float sum = 0;
    float pairs = 0;
    ReadThenUse<16>(
        fields, [&](int64_t field) { return values[field * dim]; },
        [&](int64_t, float value) {
          pairs += value * sum;
          sum += value;
        });
    if (sums != nullptr) sums[i] = sum;
    components[i] = pairs;
  }));
  return SumMiddle(op, components, {folded.outer, dim, 1}, out);
}

namespace {

Status MultiplyBack(const OpContext& op, const Gemm& forward, const float* c_grad,
                    const Tensor* a_grad, const Tensor* b_grad) {
  if (b_grad != nullptr) {
    OARLOCK_TRY(Multiply(op, forward.GradientOfB(c_grad, b_grad->floats())));
  }
  if (a_grad == nullptr) return OkStatus();
  return Multiply(op, forward.GradientOfA(c_grad, a_grad->floats()));
}

template <typename Op>
Status Matmul(const OpContext& op) {
  return Multiply(op, Op::GemmOf(op, op.Out()));
}

template <typename Op>
Status MatmulGrad(const OpContext& op) {
  return MultiplyBack(op, Op::GemmOf(op, op.OutGrad()), op.OutGrad().floats(), op.InGrad(Op::kX),
                      op.InGrad(Op::kY));
}

Status FusedDense(const OpContext& op) {
  using Op = FusedDenseOp;
  const Tensor& out = op.Out();
  const size_t products = op.Ins(Op::kX).size();
  Epilogue last{op.Ins(Op::kBase).empty() ? nullptr : op.In(Op::kBase).floats(),
                op.In(Op::kBias).floats(), op.Attr<bool>(Op::kRelu)};
  if (products == 0) return RunEpilogue(op, last, out.shape[0], out.shape[1], out.floats());
  for (size_t i = 0; i + 1 < products; ++i) {
    OARLOCK_TRY(Multiply(op, Op::GemmOf(op, i, out), {.base = last.base}));
    last.base = out.floats();
  }
  return Multiply(op, Op::GemmOf(op, products - 1, out), last);
}

struct ThroughRelu {
  OARLOCK_KERNEL float operator()(int64_t i) const { return ReluGrad(out[i], out_grad[i]); }
  const float* out;
  const float* out_grad;
};

// Writes the gradients of the base and the bias, and returns that of the products.
StatusOr<const float*> EpilogueGrad(const OpContext& op) {
  using Op = FusedDenseOp;
  const Tensor& out = op.ForwardOut();
  const Folded columns = {1, out.shape[0], out.shape[1]};
  const float* out_grad = op.OutGrad().floats();
  const Tensor* base_grad = op.InGrad(Op::kBase);
  const Tensor* bias_grad = op.InGrad(Op::kBias);
  if (!op.Attr<bool>(Op::kRelu)) {
    OARLOCK_TRY(CopyFloats(op, base_grad, op.OutGrad()));
    OARLOCK_TRY(bias_grad != nullptr ? SumMiddle(op, out_grad, columns, bias_grad->floats())
                                     : OkStatus());
    return out_grad;
  }
  OARLOCK_ASSIGN(float* masked,
                 base_grad != nullptr ? base_grad->floats() : op.Scratch<float>(out.size()));
  OARLOCK_ASSIGN(float* sums,
                 bias_grad != nullptr ? bias_grad->floats() : op.Scratch<float>(columns.inner));
  OARLOCK_TRY(SumTerms(op, ThroughRelu{out.floats(), out_grad}, columns, sums, 1, masked));
  return masked;
}

Status FusedDenseGrad(const OpContext& op) {
  using Op = FusedDenseOp;
  const Tensor& out = op.ForwardOut();
  OARLOCK_ASSIGN(const float* grad, EpilogueGrad(op));
  for (size_t i = 0; i < op.Ins(Op::kX).size(); ++i) {
    OARLOCK_TRY(
        MultiplyBack(op, Op::GemmOf(op, i, out), grad, op.InGrad(Op::kX, i), op.InGrad(Op::kW, i)));
  }
  return OkStatus();
}

Folded FieldsOf(const OpContext& op) {
  const int64_t fields = op.Attr<int32_t>(FmPairwiseOp::kFields);
  return {op.In(0).shape[0], fields, op.In(0).shape[1] / fields};
}

Status FmPairwise(const OpContext& op) {
  return Pairwise(op, op.In(0).floats(), FieldsOf(op), op.Out().floats());
}

Status FmPairwiseGrad(const OpContext& op) {
  if (op.InGrad(0) == nullptr) return OkStatus();
  const Folded folded = FieldsOf(op);
  const float* x = op.In(0).floats();
  const float* out_grad = op.OutGrad().floats();
  float* grad = op.InGrad(0)->floats();
  OARLOCK_ASSIGN(float* sums, op.Scratch<float>(folded.outer * folded.inner));
  OARLOCK_TRY(SumMiddle(op, x, folded, sums));
  return Launch(op, op.In(0).size(), [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t row = i / (folded.middle * folded.inner);
    grad[i] = (sums[row * folded.inner + i % folded.inner] - x[i]) * out_grad[row];
  });
}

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

// An index is a row and one of its fields.
Status PairwiseDots(const OpContext& op) {
  const FieldPairs at = FieldPairs::Of(op);
  const float* x = op.In(0).floats();
  float* out = op.Out().floats();
  return OnCuda::Grid(op, op.In(0).shape[0], at.fields, [=] OARLOCK_KERNEL(int64_t row, int64_t i) {
    const float* own = x + at.Vector(row, i);
    for (int64_t j = 0; j < i; ++j) {
      const float* other = x + at.Vector(row, j);
      float dot = 0;
      for (int64_t k = 0; k < at.dim; ++k) dot += own[k] * other[k];
      out[at.Pair(row, i, j)] = dot;
    }
  });
}

Status PairwiseDotsGrad(const OpContext& op) {
  if (op.InGrad(0) == nullptr) return OkStatus();
  const auto at = FieldPairs::Of(op);
  const float* x = op.In(0).floats();
  const float* out_grad = op.OutGrad().floats();
  float* grad = op.InGrad(0)->floats();
  return Launch(op, op.In(0).size(), [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t row = i / (at.fields * at.dim);
    const int64_t own = i / at.dim % at.fields;
    const float* component = x + at.Vector(row, 0) + i % at.dim;
    const float* with_earlier = out_grad + at.Pair(row, own, 0);
    float sum = 0;
    for (int64_t j = 0; j < own; ++j) sum += with_earlier[j] * component[j * at.dim];
    // A field's pairs with earlier ones are as many as its number.
    for (int64_t j = own + 1, pair = at.Pair(row, j, own); j < at.fields; pair += j++)
      sum += out_grad[pair] * component[j * at.dim];
    grad[i] = sum;
  });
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

}  // namespace oarlock::cuda
