#include "kernels/ops/embedding.h"

#include <algorithm>

#include "base/simd.h"
#include "kernels/cpu/kernels.h"
#include "kernels/scalar_math.h"

namespace oarlock::cpu {
namespace {

OARLOCK_CLONED Status CheckIds(const OpContext& op) {
  const int64_t height = op.In(LookupTableOp::kW).shape[0];
  for (const Tensor* ids : op.Ins(LookupTableOp::kIds)) {
    const std::span<const int64_t> values(ids->ints(), ids->size());
    int64_t signs = 0;
    for (const uint64_t id : values) signs |= static_cast<int64_t>(id | (height - 1 - id));
    if (signs >= 0) continue;
    const int64_t id =
        *std::ranges::find_if(values, [&](int64_t v) { return v < 0 || v >= height; });
    return Mistake("id ", id, " is outside a table of ", Count(height, "row"));
  }
  return OkStatus();
}

Status Lookup(const OpContext& op) {
  OARLOCK_TRY(CheckIds(op));
  const Tensor& table = op.In(LookupTableOp::kW);
  const Tensor& ids = op.In(LookupTableOp::kIds);
  const int64_t width = table.shape[1];
  float* out = op.Out().floats();
  for (const int64_t id : std::span(ids.ints(), ids.size())) {
    out = std::copy_n(table.floats() + id * width, width, out);
  }
  return OkStatus();
}

Status LookupGrad(const OpContext& op) {
  const Tensor* grad = op.InGrad(LookupTableOp::kW);
  if (grad == nullptr) return OkStatus();
  OARLOCK_TRY(CheckIds(op));
  const Tensor& ids = op.In(LookupTableOp::kIds);
  const float* out_grad = op.OutGrad().floats();
  if (grad->kind == VarKind::kSelectedRows) {
    std::copy_n(ids.ints(), ids.size(), grad->row_ids);
    std::copy_n(out_grad, grad->size(), grad->floats());
    return OkStatus();
  }
  const int64_t width = grad->shape[1];
  std::fill_n(grad->floats(), grad->size(), 0.0F);
  for (const int64_t id : std::span(ids.ints(), ids.size())) {
    simd::Add(grad->floats() + id * width, out_grad, width);
    out_grad += width;
  }
  return OkStatus();
}

OARLOCK_CLONED Status SequencePool(const OpContext& op) {
  const Tensor& x = op.In(0);
  const auto [offsets, sequences] = x.lod[0];
  const int64_t width = Product(x.shape, 1);
  const bool average = PoolsByAverage(op);
  std::fill_n(op.Out().floats(), op.Out().size(), 0.0F);
  for (int64_t i = 0; i < sequences; ++i) {
    float* out = op.Out().floats() + i * width;
    for (int64_t row = offsets[i]; row < offsets[i + 1]; ++row) {
      simd::Add(out, x.floats() + row * width, width);
    }
    simd::Scale(out, out, PoolWeight(average, offsets[i + 1] - offsets[i]), width);
  }
  return OkStatus();
}

OARLOCK_CLONED Status SequencePoolGrad(const OpContext& op) {
  const Tensor* grad = op.InGrad(0);
  if (grad == nullptr) return OkStatus();
  const auto [offsets, sequences] = op.In(0).lod[0];
  const int64_t width = Product(grad->shape, 1);
  const bool average = PoolsByAverage(op);
  const float* out_grad = op.OutGrad().floats();
  for (int64_t i = 0; i < sequences; ++i) {
    const float weight = PoolWeight(average, offsets[i + 1] - offsets[i]);
    for (int64_t row = offsets[i]; row < offsets[i + 1]; ++row) {
      simd::Scale(grad->floats() + row * width, out_grad + i * width, weight, width);
    }
  }
  return OkStatus();
}

// One feature's sequences, and one section of the table's columns.
struct Strip {
  const int64_t* ids;
  const int64_t* offsets;
  int64_t sequences;
  bool average;
  int64_t table_width;
  int64_t width;
  int64_t pooled_stride;
};

// The usual widths get loops of a length that the compiler knows.
#define OARLOCK_FOR_WIDTH(width, function, ...) \
  switch (width) {                              \
    case 1:                                     \
      function<1>(__VA_ARGS__);                 \
      break;                                    \
    case 8:                                     \
      function<8>(__VA_ARGS__);                 \
      break;                                    \
    case 16:                                    \
      function<16>(__VA_ARGS__);                \
      break;                                    \
    default:                                    \
      function<0>(__VA_ARGS__);                 \
  }

template <int kWidth>
OARLOCK_INLINE void PoolStrip(Strip strip, const float* table, float* out) {
  const int64_t width = kWidth > 0 ? kWidth : strip.width;
  for (int64_t i = 0; i < strip.sequences; ++i, out += strip.pooled_stride) {
    const int64_t begin = strip.offsets[i];
    const int64_t end = strip.offsets[i + 1];
    if (end - begin == 1) [[likely]] {
      simd::Scale(out, table + strip.ids[begin] * strip.table_width, 1, width);
      continue;
    }
    std::fill_n(out, width, 0.0F);
    for (int64_t j = begin; j < end; ++j) {
      simd::Add(out, table + strip.ids[j] * strip.table_width, width);
    }
    simd::Scale(out, out, PoolWeight(strip.average, end - begin), width);
  }
}

template <int kWidth>
OARLOCK_INLINE void SpreadStrip(Strip strip, const float* out_grad, float* rows) {
  const int64_t width = kWidth > 0 ? kWidth : strip.width;
  for (int64_t i = 0; i < strip.sequences; ++i, out_grad += strip.pooled_stride) {
    const int64_t begin = strip.offsets[i];
    const int64_t end = strip.offsets[i + 1];
    const float weight = PoolWeight(strip.average, end - begin);
    for (int64_t j = begin; j < end; ++j) {
      simd::Scale(rows + j * strip.table_width, out_grad, weight, width);
    }
  }
}

Strip StripOf(const OpContext& op, const Tensor& ids, const Tensor& pooled) {
  return {.ids = ids.ints(),
          .offsets = ids.lod[0].offsets,
          .sequences = ids.lod[0].sequences,
          .average = PoolsByAverage(op),
          .table_width = op.In(FusedEmbeddingPoolOp::kW).shape[1],
          .width = pooled.shape[1] / std::ssize(op.Ins(FusedEmbeddingPoolOp::kIds)),
          .pooled_stride = pooled.shape[1]};
}

OARLOCK_CLONED Status FusedEmbeddingPool(const OpContext& op) {
  OARLOCK_TRY(CheckIds(op));
  const auto features = op.Ins(FusedEmbeddingPoolOp::kIds);
  for (size_t feature = 0; feature < features.size(); ++feature) {
    const float* table = op.In(FusedEmbeddingPoolOp::kW).floats();
    for (const Tensor* out : op.Outs()) {
      const Strip strip = StripOf(op, *features[feature], *out);
      OARLOCK_FOR_WIDTH(strip.width, PoolStrip, strip, table, out->floats() + feature * strip.width)
      table += strip.width;
    }
  }
  return OkStatus();
}

OARLOCK_CLONED Status FusedEmbeddingPoolGrad(const OpContext& op) {
  const Tensor& grad = *op.InGrad(FusedEmbeddingPoolOp::kW);
  const auto features = op.Ins(FusedEmbeddingPoolOp::kIds);
  int64_t first_row = 0;
  for (size_t feature = 0; feature < features.size(); ++feature) {
    const Tensor& ids = *features[feature];
    std::copy_n(ids.ints(), ids.size(), grad.row_ids + first_row);
    float* rows = grad.floats() + first_row * grad.shape[1];
    for (const Tensor* out_grad : op.OutGrads()) {
      const Strip strip = StripOf(op, ids, *out_grad);
      OARLOCK_FOR_WIDTH(strip.width, SpreadStrip, strip, out_grad->floats() + feature * strip.width,
                        rows)
      rows += strip.width;
    }
    first_row += ids.size();
  }
  return OkStatus();
}

}  // namespace

void AddEmbeddingKernels(OpRegistry& registry) {
  AddKernels(registry, {{"lookup_table_v2", Lookup},
                        {"lookup_table_v2_grad", LookupGrad},
                        {"sequence_pool", SequencePool},
                        {"sequence_pool_grad", SequencePoolGrad},
                        {"fused_embedding_pool", FusedEmbeddingPool},
                        {"fused_embedding_pool_grad", FusedEmbeddingPoolGrad}});
}

}  // namespace oarlock::cpu
