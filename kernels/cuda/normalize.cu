#include "kernels/cuda/dnn.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/ops/normalize.h"

namespace oarlock::cuda {
namespace {

// A folded tensor as cuDNN's images, with the middle axis as their channels.
struct Channels {
  Status Describe(const OpContext& op, Folded folded) {
    OARLOCK_ASSIGN(const Dnn* dnn, DeviceOf(op).dnn());
    handle = dnn->get();
    return values.Describe({folded.outer, folded.middle, folded.inner, 1});
  }

  cudnnHandle_t handle = nullptr;
  DnnTensor values;
};

Status Softmax(const OpContext& op) {
  if (op.Out().size() == 0) return OkStatus();
  Channels x;
  OARLOCK_TRY(x.Describe(op, SoftmaxOp::Fold(op, op.Out())));
  return Check(
      cudnnSoftmaxForward(x.handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &kOne,
                          x.values.get(), op.In(0).data, &kZero, x.values.get(), op.Out().data),
      "a softmax");
}

Status SoftmaxGrad(const OpContext& op) {
  if (op.InGrad(0) == nullptr || op.OutGrad().size() == 0) return OkStatus();
  Channels x;
  OARLOCK_TRY(x.Describe(op, SoftmaxOp::Fold(op, op.OutGrad())));
  return Check(cudnnSoftmaxBackward(x.handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL,
                                    &kOne, x.values.get(), op.ForwardOut().data, x.values.get(),
                                    op.OutGrad().data, &kZero, x.values.get(), op.InGrad(0)->data),
               "a softmax's gradient");
}

Status Dropout(const OpContext& op) {
  const DropoutMask draw = DropoutMask::Of(op);
  const float* x = op.In(DropoutOp::kX).floats();
  float* mask = op.Out(DropoutOp::kMask).floats();
  float* out = op.Out().floats();
  return Launch(op, op.Out().size(), [=] OARLOCK_KERNEL(int64_t i) {
    mask[i] = draw.At(i);
    out[i] = x[i] * mask[i];
  });
}

Status DropoutGrad(const OpContext& op) {
  if (op.InGrad(0) == nullptr) return OkStatus();
  const float* mask = op.ForwardOut(DropoutOp::kMask).floats();
  const float* out_grad = op.OutGrad().floats();
  float* grad = op.InGrad(0)->floats();
  return Launch(op, op.OutGrad().size(),
                [=] OARLOCK_KERNEL(int64_t i) { grad[i] = out_grad[i] * mask[i]; });
}

}  // namespace

void AddNormalizeKernels(OpRegistry& registry) {
  AddKernels(registry, {{"softmax", Softmax},
                        {"softmax_grad", SoftmaxGrad},
                        {"dropout", Dropout},
                        {"dropout_grad", DropoutGrad}});
}

}  // namespace oarlock::cuda
