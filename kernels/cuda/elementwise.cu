#include "kernels/cuda/sums.cuh"
#include "kernels/ops/elementwise.h"

namespace oarlock::cuda {

Status SumMiddle(const OpContext& op, const float* values, Folded folded, float* out,
                 float factor) {
  return SumTerms(op, Stored{values}, folded, out, factor);
}

namespace {

// The opposite of SumMiddle. `out` may be null.
Status SpreadMiddle(const OpContext& op, const float* values, Folded folded, const Tensor* out,
                    float factor = 1) {
  if (out == nullptr) return OkStatus();
  float* spread = out->floats();
  return Launch(op, out->size(), [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t outer = i / (folded.middle * folded.inner);
    spread[i] = values[outer * folded.inner + i % folded.inner] * factor;
  });
}

Status Add(const OpContext& op) {
  const Folded folded = ElementwiseOp::Fold(op);
  const float* x = op.In(ElementwiseOp::kX).floats();
  const float* y = op.In(ElementwiseOp::kY).floats();
  float* out = op.Out().floats();
  return Launch(op, op.Out().size(), [=] OARLOCK_KERNEL(int64_t i) {
    out[i] = x[i] + y[i / folded.inner % folded.middle];
  });
}

Status AddGrad(const OpContext& op) {
  OARLOCK_TRY(CopyFloats(op, op.InGrad(ElementwiseOp::kX), op.OutGrad()));
  const Tensor* grad = op.InGrad(ElementwiseOp::kY);
  if (grad == nullptr) return OkStatus();
  return SumAroundMiddle(op, Stored{op.OutGrad().floats()}, ElementwiseOp::Fold(op),
                         grad->floats());
}

Status JoinSelectedRows(const OpContext& op) {
  Stream& stream = DeviceOf(op).compute();
  float* values = op.Out().floats();
  int64_t* ids = op.Out().row_ids;
  for (const Tensor* term : op.Ins(0)) {
    OARLOCK_TRY(stream.Copy(values, term->data, term->bytes()));
    OARLOCK_TRY(stream.Copy(ids, term->row_ids, term->shape[0] * sizeof(int64_t)));
    values += term->size();
    ids += term->shape[0];
  }
  return OkStatus();
}

Status Sum(const OpContext& op) {
  if (op.Out().kind == VarKind::kSelectedRows) return JoinSelectedRows(op);
  if (op.Ins(0).size() == 1) return CopyFloats(op, &op.Out(), op.In(0));
  float* out = op.Out().floats();
  const float* so_far = op.In(0).floats();
  for (const Tensor* term : op.Ins(0).subspan(1)) {
    const float* next = term->floats();
    OARLOCK_TRY(Launch(op, op.Out().size(),
                       [=] OARLOCK_KERNEL(int64_t i) { out[i] = so_far[i] + next[i]; }));
    so_far = out;
  }
  return OkStatus();
}

Status SumGrad(const OpContext& op) {
  for (const Tensor* grad : op.Outs()) {
    OARLOCK_TRY(CopyFloats(op, grad, op.OutGrad()));
  }
  return OkStatus();
}

Status ReduceSum(const OpContext& op) {
  return SumMiddle(op, op.In(0).floats(), ReduceSumOp::Fold(op), op.Out().floats());
}

Status ReduceSumGrad(const OpContext& op) {
  return SpreadMiddle(op, op.OutGrad().floats(), ReduceSumOp::Fold(op), op.InGrad(0));
}

Status Mean(const OpContext& op) {
  const int64_t size = op.In(0).size();
  return SumMiddle(op, op.In(0).floats(), {1, size, 1}, op.Out().floats(), PoolWeight(true, size));
}

Status MeanGrad(const OpContext& op) {
  const int64_t size = op.In(0).size();
  return SpreadMiddle(op, op.OutGrad().floats(), {1, size, 1}, op.InGrad(0),
                      PoolWeight(true, size));
}

// Writes value(i) to each element of `out`, which may be null.
template <typename Value>
Status Map(const OpContext& op, const Tensor* out, Value value) {
  if (out == nullptr) return OkStatus();
  float* values = out->floats();
  return Launch(op, out->size(), [=] OARLOCK_KERNEL(int64_t i) { values[i] = value(i); });
}

template <auto kFunction>
struct OfOne {
  OARLOCK_ANYWHERE float operator()(int64_t i) const { return kFunction(a[i]); }
  const float* a;
};

template <auto kFunction>
struct OfTwo {
  OARLOCK_ANYWHERE float operator()(int64_t i) const { return kFunction(a[i], b[i]); }
  const float* a;
  const float* b;
};

template <auto kFunction>
Status Activation(const OpContext& op) {
  return Map(op, &op.Out(), OfOne<kFunction>{op.In(0).floats()});
}

template <auto kFunction>
Status ActivationGrad(const OpContext& op) {
  return Map(op, op.InGrad(0), OfTwo<kFunction>{op.ForwardOut().floats(), op.OutGrad().floats()});
}

Status CrossEntropy(const OpContext& op) {
  return Map(op, &op.Out(), OfTwo<LogLoss>{op.In(0).floats(), op.In(1).floats()});
}

Status CrossEntropyGrad(const OpContext& op) {
  if (op.InGrad(0) == nullptr) return OkStatus();
  const float* logits = op.In(SigmoidCrossEntropyOp::kX).floats();
  const float* labels = op.In(SigmoidCrossEntropyOp::kLabel).floats();
  const float* out_grad = op.OutGrad().floats();
  float* grad = op.InGrad(0)->floats();
  return Launch(op, op.InGrad(0)->size(), [=] OARLOCK_KERNEL(int64_t i) {
    grad[i] = LogLossGrad(logits[i], labels[i], out_grad[i]);
  });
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

}  // namespace oarlock::cuda
