// fused_fields. In a click log most of a field's values repeat within a few hundred rows. So each
// distinct value is projected once, and a row only adds up what its values gave. That takes about a
// third of the arithmetic of a product over all rows, and never writes out the rows' vectors.
#include <algorithm>

#include "base/simd.h"
#include "kernels/cpu/field_items.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/with_width.h"
#include "kernels/ops/embedding.h"
#include "kernels/scalar_math.h"

namespace oarlock::cpu {
namespace {

using Op = FusedFieldsOp;

struct Sizes {
  explicit Sizes(const OpContext& op)
      : rows(op.In(Op::kIds).lod[0].sequences),
        dim(op.In(Op::kW).shape[1] - 1),
        units(op.In(Op::kProjection).shape[1]) {}

  int64_t rows;
  int64_t dim;
  int64_t units;
};

// Some of the projection's columns. Every field adds to all rows of them, so they must fit the
// cache.
struct Block {
  static int64_t MostWidth(const Sizes& sizes) {
    constexpr int64_t kCachedFloats = 32768;
    return sizes.rows * sizes.units <= kCachedFloats ? sizes.units
                                                     : std::min<int64_t>(sizes.units, 64);
  }
  static Block At(const Sizes& sizes, int64_t first) {
    const int64_t width = std::min(MostWidth(sizes), sizes.units - first);
    return {first, width, first + width == sizes.units};
  }

  bool is_first() const { return first == 0; }
  bool is_whole() const { return is_first() && is_last; }

  int64_t first;
  int64_t width;
  bool is_last;
};

// Where the block's part for a field starts in Projection.
int64_t CornerOf(const Sizes& sizes, size_t field, const Block& block) {
  return static_cast<int64_t>(field) * sizes.dim * sizes.units + block.first;
}

// items.vectors * that part.
Gemm ProjectionOf(const OpContext& op, size_t field, const Block& block, const Items& items,
                  float* projected) {
  const Sizes sizes(op);
  const float* weights = op.In(Op::kProjection).floats() + CornerOf(sizes, field, block);
  return {items.vectors, false, weights, false, projected, items.count, block.width, sizes.dim};
}

void CopyRows(float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t rows,
              int64_t width) {
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(from + row * from_stride, width, to + row * to_stride);
}

// to[row] += from[of_row[row]].
OARLOCK_CLONED void AddGathered(float* to, const float* from, std::span<const int32_t> of_row,
                                int64_t width) {
  WithWidth<16, 64>(width, [=](auto w) __attribute__((always_inline)) {
    for (size_t row = 0; row < of_row.size(); ++row)
      simd::Add(to + row * w, from + of_row[row] * w, w);
  });
}

// to[item] = the sum of from[row] over the item's rows.
OARLOCK_CLONED void SumByItem(float* to, int64_t items, const float* from,
                              std::span<const int32_t> of_row, int64_t width) {
  std::fill_n(to, items * width, 0.0F);
  WithWidth<16, 64>(width, [=](auto w) __attribute__((always_inline)) {
    for (size_t row = 0; row < of_row.size(); ++row)
      simd::Add(to + of_row[row] * w, from + row * w, w);
  });
}

OARLOCK_INLINE float SquaredNorm(const float* vector, int64_t dim) {
  simd::Floats squares = {};
  int64_t i = 0;
  for (; i + 8 <= dim; i += 8) squares += simd::At(vector + i) * simd::At(vector + i);
  float sum = ((squares[0] + squares[4]) + (squares[2] + squares[6])) +
              ((squares[1] + squares[5]) + (squares[3] + squares[7]));
  for (; i < dim; ++i) sum += vector[i] * vector[i];
  return sum;
}

// Adds a field to all outputs but Projected. Pairwise gets the sum of the vectors' squares.
OARLOCK_INLINE void AddToTerms(const OpContext& op, const Items& items, float* norms) {
  const auto [rows, dim, units] = Sizes(op);
  const std::span of_row(items.of_row, rows);
  float* pairwise = op.Out(Op::kPairwise).floats();
  float* first_order = op.Out(Op::kFirstOrder).floats();
  AddGathered(op.Out(Op::kSum).floats(), items.vectors, of_row, dim);
  for (int64_t item = 0; item < items.count; ++item)
    norms[item] = SquaredNorm(items.vectors + item * dim, dim);
  for (int64_t row = 0; row < rows; ++row) {
    pairwise[row] += norms[of_row[row]];
    first_order[row] += items.weights[of_row[row]];
  }
}

OARLOCK_CLONED Status FusedFields(const OpContext& op) {
  OARLOCK_TRY(CheckIds(op));
  const Sizes sizes(op);
  const auto [rows, dim, units] = sizes;
  Block block = Block::At(sizes, 0);
  OARLOCK_ASSIGN(FieldItems fields, FieldItems::Create(op, !block.is_whole()));
  OARLOCK_ASSIGN(float* projected, op.Scratch<float>(rows * block.width));
  OARLOCK_ASSIGN(float* norms, op.Scratch<float>(rows));
  float* const out = op.Out(Op::kProjected).floats();
  float* totals = out;
  if (!block.is_whole()) {
    OARLOCK_ASSIGN(totals, op.Scratch<float>(rows * block.width));
  }
  for (const int slot : {Op::kPairwise, Op::kFirstOrder, Op::kSum})
    std::fill_n(op.Out(slot).floats(), op.Out(slot).size(), 0.0F);
  for (;; block = Block::At(sizes, block.first + block.width)) {
    std::fill_n(totals, rows * block.width, 0.0F);
    for (size_t field = 0; field < op.Ins(Op::kIds).size(); ++field) {
      const Items& items = block.is_first() ? fields.Load(field) : fields.Held(field);
      OARLOCK_TRY(Multiply(ProjectionOf(op, field, block, items, projected), units, block.width));
      AddGathered(totals, projected, std::span(items.of_row, rows), block.width);
      if (block.is_first()) AddToTerms(op, items, norms);
    }
    if (totals != out) CopyRows(out + block.first, units, totals, block.width, rows, block.width);
    if (block.is_last) break;
  }
  float* pairwise = op.Out(Op::kPairwise).floats();
  const float* sums = op.Out(Op::kSum).floats();
  for (int64_t row = 0; row < rows; ++row)
    pairwise[row] = (SquaredNorm(sums + row * dim, dim) - pairwise[row]) / 2;
  return OkStatus();
}

// Appends the gradients of the items' table rows to `grad`, which has `used` rows so far.
OARLOCK_INLINE void AppendRows(const OpContext& op, const Tensor& field, const Items& items,
                               const float* vector_grads, const float* weight_grads,
                               const Tensor& grad, int64_t& used) {
  const int64_t dim = grad.shape[1] - 1;
  const int64_t* offsets = field.lod[0].offsets;
  const bool average = PoolsByAverage(op);
  if (items.distinct) {
    float* rows = grad.floats() + used * (dim + 1);
    WithWidth<16, 64>(dim, [=, count = items.count](auto w) __attribute__((always_inline)) {
      for (int64_t item = 0; item < count; ++item) {
        simd::Scale(rows + item * (w + 1), vector_grads + item * w, 1, w);
        rows[item * (w + 1) + w] = weight_grads[item];
      }
    });
    std::copy_n(items.ids, items.count, grad.row_ids + used);
    used += items.count;
    return;
  }
  for (int64_t item = 0; item < items.count; ++item) {
    const float share = PoolWeight(average, offsets[item + 1] - offsets[item]);
    for (int64_t i = offsets[item]; i < offsets[item + 1]; ++i, ++used) {
      float* row = grad.floats() + used * (dim + 1);
      simd::Scale(row, vector_grads + item * dim, share, dim);
      row[dim] = weight_grads[item] * share;
      grad.row_ids[used] = field.ints()[i];
    }
  }
}

// Sets `weight_grads`, and adds what each vector's own square gives. `norm_grads` is scratch.
OARLOCK_INLINE void AddTermGrads(const OpContext& op, const Items& items, float* vector_grads,
                                 float* weight_grads, float* norm_grads) {
  const Sizes sizes(op);
  const float* pairwise_grad = op.OutGrad(Op::kPairwise).floats();
  const float* first_order_grad = op.OutGrad(Op::kFirstOrder).floats();
  std::fill_n(weight_grads, items.count, 0.0F);
  std::fill_n(norm_grads, items.count, 0.0F);
  for (int64_t row = 0; row < sizes.rows; ++row) {
    weight_grads[items.of_row[row]] += first_order_grad[row];
    norm_grads[items.of_row[row]] -= pairwise_grad[row];
  }
  WithWidth<16, 64>(sizes.dim, [&](auto w) __attribute__((always_inline)) {
    for (int64_t item = 0; item < items.count; ++item) {
      float* __restrict vector_grad = vector_grads + item * w;
      const float* __restrict vector = items.vectors + item * w;
      const float norm_grad = norm_grads[item];
      for (int64_t i = 0; i < w; ++i) vector_grad[i] += vector[i] * norm_grad;
    }
  });
}

OARLOCK_CLONED Status FusedFieldsGrad(const OpContext& op) {
  OARLOCK_TRY(CheckIds(op));
  const Sizes sizes(op);
  const auto [rows, dim, units] = sizes;
  Block block = Block::At(sizes, 0);
  OARLOCK_ASSIGN(FieldItems fields, FieldItems::Create(op, !block.is_whole()));
  OARLOCK_ASSIGN(float* projected_grads, op.Scratch<float>(rows * block.width));
  OARLOCK_ASSIGN(float* block_grads, op.Scratch<float>(block.is_whole() ? 0 : rows * block.width));
  OARLOCK_ASSIGN(float* held_grads, op.Scratch<float>(fields.most_items() * dim));
  OARLOCK_ASSIGN(float* sum_grads, op.Scratch<float>(rows * (dim + 2)));
  float* weight_grads = sum_grads + rows * dim;
  float* norm_grads = weight_grads + rows;
  const float* pairwise_grad = op.OutGrad(Op::kPairwise).floats();
  for (int64_t row = 0; row < rows; ++row) {
    simd::Scale(sum_grads + row * dim, op.ForwardOut(Op::kSum).floats() + row * dim,
                pairwise_grad[row], dim);
  }
  simd::Add(sum_grads, op.OutGrad(Op::kSum).floats(), rows * dim);

  Tensor* table_grad = op.InGrad(Op::kW);
  int64_t used = 0;
  for (;; block = Block::At(sizes, block.first + block.width)) {
    const float* out_grads = op.OutGrad(Op::kProjected).floats();
    if (!block.is_whole()) {
      CopyRows(block_grads, block.width, out_grads + block.first, units, rows, block.width);
      out_grads = block_grads;
    }
    for (size_t field = 0; field < op.Ins(Op::kIds).size(); ++field) {
      const Items& items = block.is_first() ? fields.Load(field) : fields.Held(field);
      const std::span of_row(items.of_row, rows);
      const Gemm projection = ProjectionOf(op, field, block, items, nullptr);
      SumByItem(projected_grads, items.count, out_grads, of_row, block.width);
      if (const Tensor* grad = op.InGrad(Op::kProjection)) {
        float* corner = grad->floats() + CornerOf(sizes, field, block);
        OARLOCK_TRY(Multiply(projection.GradientOfB(projected_grads, corner), block.width, units));
      }
      if (table_grad == nullptr) continue;
      float* vector_grads = held_grads + items.first * dim;
      if (block.is_first()) SumByItem(vector_grads, items.count, sum_grads, of_row, dim);
      const Gemm back = projection.GradientOfA(projected_grads, vector_grads);
      OARLOCK_TRY(Multiply(back.Accumulating(), units, dim));
      if (!block.is_last) continue;
      AddTermGrads(op, items, vector_grads, weight_grads, norm_grads);
      AppendRows(op, *op.Ins(Op::kIds)[field], items, vector_grads, weight_grads, *table_grad,
                 used);
    }
    if (block.is_last) break;
  }
  if (table_grad != nullptr) table_grad->shape[0] = used;
  return OkStatus();
}

}  // namespace

void AddFieldsKernels(OpRegistry& registry) {
  AddKernels(registry, {{"fused_fields", FusedFields}, {"fused_fields_grad", FusedFieldsGrad}});
}

}  // namespace oarlock::cpu
