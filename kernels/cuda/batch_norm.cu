// cuDNN's batch norm does not give exactly the bias for a channel whose values are all the same, as
// they are in a lane of one row. A ReLU behind it would then pass a gradient that the CPU's stops.
#include "kernels/cuda/sums.cuh"
#include "kernels/ops/normalize.h"

namespace oarlock::cuda {
namespace {

using Norm = BatchNormOp;

// X, and the statistics that it is normalized by.
struct Normalized {
  OARLOCK_KERNEL int64_t ChannelOf(int64_t i) const { return i / folded.inner % folded.middle; }
  OARLOCK_KERNEL float Centred(int64_t i) const { return x[i] - mean[ChannelOf(i)]; }
  OARLOCK_KERNEL float Standard(int64_t i) const { return Centred(i) * inverse[ChannelOf(i)]; }
  // Of each channel's values.
  OARLOCK_ANYWHERE float count() const { return static_cast<float>(folded.outer * folded.inner); }

  Folded folded;
  const float* x;
  float* mean;
  float* inverse;
};

// Sets the outputs for the stored statistics.
Status CopyStatistics(const OpContext& op, Normalized input) {
  const float* mean = op.In(Norm::kMean).floats();
  const float* variance = op.In(Norm::kVariance).floats();
  const float epsilon = op.Attr<float>(Norm::kEpsilon);
  float* mean_out = op.Out(Norm::kMeanOut).floats();
  float* variance_out = op.Out(Norm::kVarianceOut).floats();
  return Launch(op, input.folded.middle, [=] OARLOCK_KERNEL(int64_t c) {
    input.mean[c] = mean_out[c] = mean[c];
    variance_out[c] = variance[c];
    input.inverse[c] = InverseDeviation(variance[c], epsilon);
  });
}

// Sums the distances from each channel's first value, so that the mean of equal values is exact.
Status MeasureMean(const OpContext& op, Normalized input) {
  const auto distance = [=] OARLOCK_KERNEL(int64_t i) -> float {
    return input.x[i] - input.x[input.ChannelOf(i) * input.folded.inner];
  };
  OARLOCK_TRY(SumAroundMiddle(op, distance, input.folded, input.mean));
  return Launch(op, input.folded.middle, [=] OARLOCK_KERNEL(int64_t c) {
    input.mean[c] = input.x[c * input.folded.inner] + input.mean[c] / input.count();
  });
}

// Replaces the stored statistics in the outputs with those that X gives.
Status MeasureBatch(const OpContext& op, Normalized input) {
  OARLOCK_TRY(MeasureMean(op, input));
  OARLOCK_ASSIGN(float* squares, op.Scratch<float>(input.folded.middle));
  const auto square = [=] OARLOCK_KERNEL(int64_t i) -> float {
    return input.Centred(i) * input.Centred(i);
  };
  OARLOCK_TRY(SumAroundMiddle(op, square, input.folded, squares));
  const float epsilon = op.Attr<float>(Norm::kEpsilon);
  const float kept = op.Attr<float>(Norm::kMomentum);
  float* mean_out = op.Out(Norm::kMeanOut).floats();
  float* variance_out = op.Out(Norm::kVarianceOut).floats();
  return Launch(op, input.folded.middle, [=] OARLOCK_KERNEL(int64_t c) {
    input.inverse[c] = InverseDeviation(squares[c] / input.count(), epsilon);
    if (input.count() < 2) return;
    mean_out[c] = kept * mean_out[c] + (1 - kept) * input.mean[c];
    variance_out[c] = kept * variance_out[c] + (1 - kept) * (squares[c] / (input.count() - 1));
  });
}

Status BatchNorm(const OpContext& op) {
  const Normalized input{Norm::Fold(op), op.In(Norm::kX).floats(),
                         op.Out(Norm::kSavedMean).floats(), op.Out(Norm::kSavedVariance).floats()};
  OARLOCK_TRY(CopyStatistics(op, input));
  OARLOCK_TRY(Norm::UsesBatch(op) ? MeasureBatch(op, input) : OkStatus());
  const float* scale = op.In(Norm::kScale).floats();
  const float* bias = op.In(Norm::kBias).floats();
  float* y = op.Out(Norm::kY).floats();
  return Launch(op, op.Out(Norm::kY).size(), [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t c = input.ChannelOf(i);
    y[i] = input.Standard(i) * scale[c] + bias[c];
  });
}

// X's gradient needs those of the scale and the bias, whether they are wanted or not.
StatusOr<float*> GradientOrScratch(const OpContext& op, int slot) {
  const Tensor* grad = op.InGrad(slot);
  return grad != nullptr ? grad->floats() : op.Scratch<float>(op.In(slot).size());
}

Status BatchNormGrad(const OpContext& op) {
  const Normalized input{Norm::Fold(op), op.In(Norm::kX).floats(),
                         op.ForwardOut(Norm::kSavedMean).floats(),
                         op.ForwardOut(Norm::kSavedVariance).floats()};
  const float* y_grad = op.OutGrad().floats();
  OARLOCK_ASSIGN(float* bias_grad, GradientOrScratch(op, Norm::kBias));
  OARLOCK_ASSIGN(float* scale_grad, GradientOrScratch(op, Norm::kScale));
  const auto of_scale = [=] OARLOCK_KERNEL(int64_t i) -> float {
    return y_grad[i] * input.Standard(i);
  };
  OARLOCK_TRY(SumAroundMiddle(op, Stored{y_grad}, input.folded, bias_grad));
  OARLOCK_TRY(SumAroundMiddle(op, of_scale, input.folded, scale_grad));
  if (op.InGrad(Norm::kX) == nullptr) return OkStatus();
  const float* scale = op.In(Norm::kScale).floats();
  float* x_grad = op.InGrad(Norm::kX)->floats();
  // Each value also moves the statistics of its batch.
  const float share = Norm::UsesBatch(op) ? 1 / input.count() : 0;
  return Launch(op, op.OutGrad().size(), [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t c = input.ChannelOf(i);
    const float shift = share * (bias_grad[c] + input.Standard(i) * scale_grad[c]);
    x_grad[i] = (y_grad[i] - shift) * scale[c] * input.inverse[c];
  });
}

}  // namespace

void AddBatchNormKernels(OpRegistry& registry) {
  AddKernels(registry, {{"batch_norm", BatchNorm}, {"batch_norm_grad", BatchNormGrad}});
}

}  // namespace oarlock::cuda
