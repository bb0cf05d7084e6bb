#include "kernels/ops/normalize.h"

#include <Eigen/Core>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/on_cpu.h"

namespace oarlock::cpu {
namespace {

using Line = Eigen::Map<Eigen::ArrayXf, 0, Eigen::InnerStride<>>;

// Line number `index` along the middle axis.
Line LineOf(const Tensor& tensor, const Folded& folded, int64_t index) {
  const int64_t first = index / folded.inner * folded.middle * folded.inner + index % folded.inner;
  return {tensor.floats() + first, folded.middle, Eigen::InnerStride<>(folded.inner)};
}

Status Softmax(const OpContext& op) {
  const Folded folded = SoftmaxOp::Fold(op, op.Out());
  for (int64_t i = 0; folded.middle > 0 && i < folded.outer * folded.inner; ++i) {
    const Line x = LineOf(op.In(0), folded, i);
    Line out = LineOf(op.Out(), folded, i);
    out = (x - x.maxCoeff()).exp();
    out /= out.sum();
  }
  return OkStatus();
}

Status SoftmaxGrad(const OpContext& op) {
  const Folded folded = SoftmaxOp::Fold(op, op.ForwardOut());
  for (int64_t i = 0; op.InGrad(0) != nullptr && i < folded.outer * folded.inner; ++i) {
    const Line out = LineOf(op.ForwardOut(), folded, i);
    const Line out_grad = LineOf(op.OutGrad(), folded, i);
    LineOf(*op.InGrad(0), folded, i) = out * (out_grad - (out * out_grad).sum());
  }
  return OkStatus();
}

// Calls visit(index, channel) for every element, in the order of memory.
template <typename Visitor>
void ForEachElement(const Folded& folded, Visitor visit) {
  if (folded.inner == 1) {
    return ForEachCell(folded.outer, folded.middle,
                       [=, width = folded.middle](int64_t row, int64_t channel) {
                         visit(row * width + channel, channel);
                       });
  }
  for (int64_t outer = 0, index = 0; outer < folded.outer; ++outer) {
    for (int64_t channel = 0; channel < folded.middle; ++channel) {
      for (int64_t inner = 0; inner < folded.inner; ++inner) visit(index++, channel);
    }
  }
}

template <typename Term>
StatusOr<double*> SumByChannel(const OpContext& op, const Folded& folded, Term term) {
  OARLOCK_ASSIGN(double* sums, op.Scratch<double>(folded.middle));
  std::fill_n(sums, folded.middle, 0.0);
  ForEachElement(folded, [=](int64_t i, int64_t channel) { sums[channel] += term(i, channel); });
  return sums;
}

using Norm = BatchNormOp;

// Replaces the stored statistics in the outputs with those that X gives.
Status MeasureBatch(const OpContext& op, const Folded& folded) {
  const float* x = op.In(Norm::kX).floats();
  float* mean = op.Out(Norm::kSavedMean).floats();
  const auto count = static_cast<double>(folded.outer * folded.inner);
  OARLOCK_ASSIGN(const double* sums,
                 SumByChannel(op, folded, [=](int64_t i, int64_t) { return x[i]; }));
  for (int64_t c = 0; c < folded.middle; ++c) mean[c] = static_cast<float>(sums[c] / count);
  OARLOCK_ASSIGN(const double* squares, SumByChannel(op, folded, [=](int64_t i, int64_t c) {
                   return (x[i] - mean[c]) * (x[i] - mean[c]);
                 }));
  const float momentum = op.Attr<float>(Norm::kMomentum);
  const auto move = [=](float& running, float now) { running = std::lerp(now, running, momentum); };
  for (int64_t c = 0; c < folded.middle; ++c) {
    op.Out(Norm::kSavedVariance).floats()[c] =
        InverseDeviation(static_cast<float>(squares[c] / count), op.Attr<float>(Norm::kEpsilon));
    if (count < 2) continue;
    move(op.Out(Norm::kMeanOut).floats()[c], mean[c]);
    move(op.Out(Norm::kVarianceOut).floats()[c], static_cast<float>(squares[c] / (count - 1)));
  }
  return OkStatus();
}

Status BatchNorm(const OpContext& op) {
  const Folded folded = Norm::Fold(op);
  float* mean = op.Out(Norm::kSavedMean).floats();
  float* inverse = op.Out(Norm::kSavedVariance).floats();
  for (int64_t c = 0; c < folded.middle; ++c) {
    mean[c] = op.Out(Norm::kMeanOut).floats()[c] = op.In(Norm::kMean).floats()[c];
    const float variance = op.In(Norm::kVariance).floats()[c];
    op.Out(Norm::kVarianceOut).floats()[c] = variance;
    inverse[c] = InverseDeviation(variance, op.Attr<float>(Norm::kEpsilon));
  }
  OARLOCK_TRY(Norm::UsesBatch(op) ? MeasureBatch(op, folded) : OkStatus());
  const float* x = op.In(Norm::kX).floats();
  const float* scale = op.In(Norm::kScale).floats();
  const float* bias = op.In(Norm::kBias).floats();
  float* y = op.Out(Norm::kY).floats();
  ForEachElement(folded, [=](int64_t i, int64_t c) {
    y[i] = (x[i] - mean[c]) * inverse[c] * scale[c] + bias[c];
  });
  return OkStatus();
}

Status BatchNormGrad(const OpContext& op) {
  const Folded folded = Norm::Fold(op);
  const float* x = op.In(Norm::kX).floats();
  const float* scale = op.In(Norm::kScale).floats();
  const float* mean = op.ForwardOut(Norm::kSavedMean).floats();
  const float* inverse = op.ForwardOut(Norm::kSavedVariance).floats();
  const float* y_grad = op.OutGrad().floats();
  const auto standard = [=](int64_t i, int64_t c) { return (x[i] - mean[c]) * inverse[c]; };
  OARLOCK_ASSIGN(const double* of_bias,
                 SumByChannel(op, folded, [=](int64_t i, int64_t) { return y_grad[i]; }));
  OARLOCK_ASSIGN(const double* of_scale, SumByChannel(op, folded, [=](int64_t i, int64_t c) {
                   return y_grad[i] * standard(i, c);
                 }));
  if (const Tensor* grad = op.InGrad(Norm::kBias)) {
    std::copy_n(of_bias, folded.middle, grad->floats());
  }
  if (const Tensor* grad = op.InGrad(Norm::kScale)) {
    std::copy_n(of_scale, folded.middle, grad->floats());
  }
  if (op.InGrad(Norm::kX) == nullptr) return OkStatus();
  float* x_grad = op.InGrad(Norm::kX)->floats();
  // Each value also moves the statistics of its batch.
  const double share =
      Norm::UsesBatch(op) ? 1 / static_cast<double>(folded.outer * folded.inner) : 0;
  ForEachElement(folded, [=](int64_t i, int64_t c) {
    const auto shift = static_cast<float>(share * (of_bias[c] + standard(i, c) * of_scale[c]));
    x_grad[i] = (y_grad[i] - shift) * scale[c] * inverse[c];
  });
  return OkStatus();
}

OARLOCK_CLONED __attribute__((flatten)) void DrawEach(const DropoutMask& given, int64_t row,
                                                      float* __restrict mask) {
  const DropoutMask draw = given;
  const Random random = draw.RandomOf(row);
  for (int64_t i = 0; i < draw.width; ++i) mask[i] = draw.Factor(random, i);
}

void MultiplyEach(const float* x, const float* mask, const Tensor& result) {
  ForEachCell(1, result.size(),
              [=, out = result.floats()](int64_t, int64_t i) { out[i] = x[i] * mask[i]; });
}

Status Dropout(const OpContext& op) {
  const DropoutMask draw = DropoutMask::Of(op);
  const int64_t rows = op.Out().size() / draw.width;
  float* mask = op.Out(DropoutOp::kMask).floats();
  for (int64_t row = 0; row < rows; ++row) {
    if (draw.run == 1) {
      DrawEach(draw, row, mask + row * draw.width);
      continue;
    }
    for (int64_t first = 0, number = 0; first < draw.width; first += draw.run, ++number) {
      std::fill_n(mask + row * draw.width + first, std::min(draw.run, draw.width - first),
                  draw.OfRun(row, number));
    }
  }
  MultiplyEach(op.In(0).floats(), mask, op.Out());
  return OkStatus();
}

Status DropoutGrad(const OpContext& op) {
  if (const Tensor* grad = op.InGrad(0)) {
    MultiplyEach(op.OutGrad().floats(), op.ForwardOut(DropoutOp::kMask).floats(), *grad);
  }
  return OkStatus();
}

}  // namespace

void AddNormalizeKernels(OpRegistry& registry) {
  AddKernels(registry, {{"softmax", Softmax},
                        {"softmax_grad", SoftmaxGrad},
                        {"batch_norm", BatchNorm},
                        {"batch_norm_grad", BatchNormGrad},
                        {"dropout", Dropout},
                        {"dropout_grad", DropoutGrad}});
}

}  // namespace oarlock::cpu
