#include "kernels/ops/elementwise.h"

#include <Eigen/Core>

#include "base/simd.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/on_cpu.h"
#include "kernels/scalar_math.h"

namespace oarlock::cpu {
namespace {

using Array = Eigen::Map<Eigen::ArrayXf>;
using Matrix = Eigen::Map<Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

Array Flat(const Tensor& tensor) { return {tensor.floats(), tensor.size()}; }

// The [middle, inner] matrix at one outer position.
Matrix Slice(const Tensor& tensor, const Folded& folded, int64_t outer) {
  return {tensor.floats() + outer * folded.middle * folded.inner, folded.middle, folded.inner};
}

template <auto kFunction, typename... Inputs>
Status Map(const Tensor* out, const Inputs&... inputs) {
  if (out == nullptr) return OkStatus();
  ForEachCell(1, out->size(), [to = out->floats(), ... from = inputs.floats()](int64_t, int64_t i) {
    to[i] = kFunction(from[i]...);
  });
  return OkStatus();
}

Status Add(const OpContext& op) {
  const Folded folded = ElementwiseOp::Fold(op);
  for (int64_t i = 0; i < folded.outer; ++i) {
    Slice(op.Out(), folded, i) = Slice(op.In(0), folded, i).colwise() + Flat(op.In(1));
  }
  return OkStatus();
}

Status AddGrad(const OpContext& op) {
  if (const Tensor* grad = op.InGrad(ElementwiseOp::kX)) Flat(*grad) = Flat(op.OutGrad());
  if (const Tensor* grad = op.InGrad(ElementwiseOp::kY)) {
    const Folded folded = ElementwiseOp::Fold(op);
    Flat(*grad).setZero();
    for (int64_t i = 0; i < folded.outer; ++i) {
      Flat(*grad) += Slice(op.OutGrad(), folded, i).rowwise().sum();
    }
  }
  return OkStatus();
}

OARLOCK_CLONED void AddPair(const float* a, const float* b, float* __restrict out, int64_t size) {
  for (int64_t i = 0; i < size; ++i) out[i] = a[i] + b[i];
}

Status Sum(const OpContext& op) {
  const Tensor& out = op.Out();
  const auto terms = op.Ins(0);
  if (out.kind == VarKind::kSelectedRows) {
    float* values = out.floats();
    int64_t* ids = out.row_ids;
    for (const Tensor* term : terms) {
      values = std::copy_n(term->floats(), term->size(), values);
      ids = std::copy_n(term->row_ids, term->shape[0], ids);
    }
  } else if (terms.size() == 1) {
    Flat(out) = Flat(*terms[0]);
  } else {
    AddPair(terms[0]->floats(), terms[1]->floats(), out.floats(), out.size());
    for (const Tensor* term : terms.subspan(2)) {
      simd::Accumulate(out.floats(), term->floats(), out.size());
    }
  }
  return OkStatus();
}

Status SumGrad(const OpContext& op) {
  for (const Tensor* grad : op.Outs()) {
    if (grad != nullptr) Flat(*grad) = Flat(op.OutGrad());
  }
  return OkStatus();
}

// The order of Eigen's sums follows their address, and a feed may start anywhere in its batch.
StatusOr<Tensor> AlignedInput(const OpContext& op) {
  Tensor x = op.In(0);
  if (reinterpret_cast<uintptr_t>(x.data) % EIGEN_MAX_ALIGN_BYTES == 0) return x;
  OARLOCK_TRY(op.Allocate(x));
  Flat(x) = Flat(op.In(0));
  return x;
}

Status ReduceSum(const OpContext& op) {
  OARLOCK_ASSIGN(const Tensor x, AlignedInput(op));
  const Folded folded = ReduceSumOp::Fold(op);
  Matrix out(op.Out().floats(), folded.outer, folded.inner);
  if (folded.inner == 1) {
    out = Matrix(x.floats(), folded.outer, folded.middle).rowwise().sum();
    return OkStatus();
  }
  for (int64_t i = 0; i < folded.outer; ++i) out.row(i) = Slice(x, folded, i).colwise().sum();
  return OkStatus();
}

Status ReduceSumGrad(const OpContext& op) {
  const Tensor* grad = op.InGrad(0);
  if (grad == nullptr) return OkStatus();
  const Folded folded = ReduceSumOp::Fold(op);
  const Matrix out_grad(op.OutGrad().floats(), folded.outer, folded.inner);
  for (int64_t i = 0; i < folded.outer; ++i) {
    if (folded.inner == 1) {
      Slice(*grad, folded, i).setConstant(out_grad(i, 0));
    } else {
      Slice(*grad, folded, i).rowwise() = out_grad.row(i);
    }
  }
  return OkStatus();
}

Status Mean(const OpContext& op) {
  OARLOCK_ASSIGN(const Tensor x, AlignedInput(op));
  *op.Out().floats() = x.size() == 0 ? 0 : Flat(x).mean();
  return OkStatus();
}

Status MeanGrad(const OpContext& op) {
  if (const Tensor* grad = op.InGrad(0)) {
    Flat(*grad).setConstant(*op.OutGrad().floats() / static_cast<float>(grad->size()));
  }
  return OkStatus();
}

template <auto kFunction>
Status Activation(const OpContext& op) {
  return Map<kFunction>(&op.Out(), op.In(0));
}

template <auto kFunction>
Status ActivationGrad(const OpContext& op) {
  return Map<kFunction>(op.InGrad(0), op.ForwardOut(), op.OutGrad());
}

Status CrossEntropy(const OpContext& op) { return Map<LogLoss>(&op.Out(), op.In(0), op.In(1)); }

Status CrossEntropyGrad(const OpContext& op) {
  return Map<LogLossGrad>(op.InGrad(0), op.In(0), op.In(1), op.OutGrad());
}

}  // namespace

void AddElementwiseKernels(OpRegistry& registry) {
  AddKernels(registry, {{"elementwise_add", Add},
                        {"elementwise_add_grad", AddGrad},
                        {"sum", Sum},
                        {"sum_grad", SumGrad},
                        {"relu", Activation<Relu>},
                        {"relu_grad", ActivationGrad<ReluGrad>},
                        {"sigmoid", Activation<Sigmoid>},
                        {"sigmoid_grad", ActivationGrad<SigmoidGrad>},
                        {"sigmoid_cross_entropy_with_logits", CrossEntropy},
                        {"sigmoid_cross_entropy_with_logits_grad", CrossEntropyGrad},
                        {"reduce_sum", ReduceSum},
                        {"reduce_sum_grad", ReduceSumGrad},
                        {"mean", Mean},
                        {"mean_grad", MeanGrad}});
}

}  // namespace oarlock::cpu
