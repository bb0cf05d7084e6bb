#include "kernels/ops/embedding.h"

#include <algorithm>

#include "base/simd.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/on_cpu.h"
#include "kernels/cpu/with_width.h"
#include "kernels/portable/sequence.h"

namespace oarlock::cpu {

OARLOCK_CLONED Status CheckIds(const OpContext& op) {
  const int64_t height = op.In(LookupTableOp::kW).shape[0];
  for (const Tensor* ids : op.Ins(LookupTableOp::kIds)) {
    const std::span<const int64_t> values(ids->ints(), ids->size());
    int64_t signs = 0;
    for (const uint64_t id : values) signs |= static_cast<int64_t>(id | (height - 1 - id));
    if (signs >= 0) continue;
    const int64_t id =
        *std::ranges::find_if(values, [&](int64_t v) { return v < 0 || v >= height; });
    return IdOutsideTable(id, height);
  }
  return OkStatus();
}

OARLOCK_CLONED bool HasOneIdEach(LodLevel level) {
  int64_t others = 0;
  for (int64_t i = 0; i <= level.sequences; ++i) others |= level.offsets[i] ^ i;
  return others == 0;
}

namespace {

OARLOCK_CLONED Status Lookup(const OpContext& op) {
  OARLOCK_TRY(CheckIds(op));
  const Tensor& table = op.In(LookupTableOp::kW);
  const Tensor& ids = op.In(LookupTableOp::kIds);
  const std::span each(ids.ints(), ids.size());
  WithWidth<1, 16, 17>(table.shape[1], [=, rows = table.floats(), out = op.Out().floats()](
                                           auto width) __attribute__((always_inline)) {
    for (size_t i = 0; i < each.size(); ++i)
      std::memcpy(out + i * width, rows + each[i] * width, width * sizeof(float));
  });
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
  if (!PoolsByAdding(op)) return portable::Pick<OnCpu>(op);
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
  if (!PoolsByAdding(op)) return portable::PickGrad<OnCpu>(op);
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

// The sequences of one feature, and one section of the table's columns.
struct Strip {
  const int64_t* ids;
  std::span<const int64_t> offsets;  // One more than the sequences.
  bool single;                       // Each has one id.
  float* pooled;                     // Of the first sequence.
  int64_t pooled_stride;
  int64_t first_id;  // The number of ids in earlier features.
  int64_t column;    // The section's first.
  int64_t width;
};

// `visit` is also given the width: the usual ones as constants, so that its loops unroll.
template <typename Visitor>
OARLOCK_INLINE void ForEachStrip(OpContext::Slot features, OpContext::Slot pooled,
                                 const std::vector<int32_t>& sections, Visitor visit) {
  int64_t first_id = 0;
  for (size_t feature = 0; feature < features.size(); ++feature) {
    const Tensor& ids = *features[feature];
    const std::span offsets(ids.lod[0].offsets, ids.lod[0].sequences + 1);
    const bool single = HasOneIdEach(ids.lod[0]);
    int64_t column = 0;
    for (size_t k = 0; k < pooled.size(); ++k) {
      const int64_t width = sections[k];
      const Strip strip{ids.ints(),
                        offsets,
                        single,
                        pooled[k]->floats() + feature * width,
                        std::ssize(features) * width,
                        first_id,
                        column,
                        width};
      WithWidth<1, 16>(width, [&](auto w) __attribute__((always_inline)) { visit(strip, w); });
      column += width;
    }
    first_id += ids.shape[0];
  }
}

OARLOCK_CLONED Status FusedEmbeddingPool(const OpContext& op) {
  OARLOCK_TRY(CheckIds(op));
  constexpr int64_t kAhead = 12;
  const float* table = op.In(FusedEmbeddingPoolOp::kW).floats();
  const int64_t stride = op.In(FusedEmbeddingPoolOp::kW).shape[1];
  const bool average = PoolsByAverage(op);
  ForEachStrip(op.Ins(FusedEmbeddingPoolOp::kIds), op.Outs(),
               op.Attr<std::vector<int32_t>>(FusedEmbeddingPoolOp::kSections),
               [=](Strip strip, auto width) __attribute__((always_inline)) {
                 const float* section = table + strip.column;
                 float* out = strip.pooled;
                 if (strip.single && width == 1) {
                   for (size_t i = 0; i + 1 < strip.offsets.size(); ++i)
                     out[i * strip.pooled_stride] = section[strip.ids[i] * stride];
                   return;
                 }
                 for (size_t i = 1; i < strip.offsets.size(); ++i, out += strip.pooled_stride) {
                   const int64_t begin = strip.offsets[i - 1];
                   const int64_t end = strip.offsets[i];
                   if (strip.column == 0 && end + kAhead < strip.offsets.back()) {
                     const float* later = table + strip.ids[end + kAhead] * stride;
                     __builtin_prefetch(later);
                     __builtin_prefetch(later + stride - 1);
                   }
                   if (end - begin == 1) [[likely]] {
                     simd::Scale(out, section + strip.ids[begin] * stride, 1, width);
                     continue;
                   }
                   std::fill_n(out, strip.width, 0.0F);
                   for (int64_t j = begin; j < end; ++j)
                     simd::Add(out, section + strip.ids[j] * stride, width);
                   simd::Scale(out, out, PoolWeight(average, end - begin), width);
                 }
               });
  return OkStatus();
}

OARLOCK_CLONED Status FusedEmbeddingPoolGrad(const OpContext& op) {
  if (op.InGrad(FusedEmbeddingPoolOp::kW) == nullptr) return OkStatus();
  OARLOCK_TRY(CheckIds(op));
  const Tensor& grad = *op.InGrad(FusedEmbeddingPoolOp::kW);
  const auto features = op.Ins(FusedEmbeddingPoolOp::kIds);
  int64_t* row_ids = grad.row_ids;
  for (const Tensor* ids : features) row_ids = std::copy_n(ids->ints(), ids->size(), row_ids);
  float* values = grad.floats();
  const int64_t stride = grad.shape[1];
  const bool average = PoolsByAverage(op);
  ForEachStrip(
      features, op.OutGrads(), op.Attr<std::vector<int32_t>>(FusedEmbeddingPoolOp::kSections),
      [=](Strip strip, auto width) __attribute__((always_inline)) {
        float* section = values + strip.first_id * stride + strip.column;
        const float* out_grad = strip.pooled;
        if (strip.single) {
          for (size_t i = 0; i + 1 < strip.offsets.size(); ++i)
            simd::Scale(section + i * stride, out_grad + i * strip.pooled_stride, 1, width);
          return;
        }
        for (size_t i = 1; i < strip.offsets.size(); ++i, out_grad += strip.pooled_stride) {
          const int64_t begin = strip.offsets[i - 1];
          const int64_t end = strip.offsets[i];
          if (end - begin == 1) [[likely]] {
            simd::Scale(section + begin * stride, out_grad, 1, width);
            continue;
          }
          for (int64_t j = begin; j < end; ++j) {
            simd::Scale(section + j * stride, out_grad, PoolWeight(average, end - begin), width);
          }
        }
      });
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
