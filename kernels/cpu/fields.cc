// fused_fields. In a click log most of a field's values repeat within a few hundred rows. So each
// distinct value is projected once, and a row only adds up what its values gave. That takes about a
// third of the arithmetic of a product over all rows, and never writes out the rows' vectors.
#include <algorithm>

#include "base/simd.h"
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

// One field at a time, as a list of items and each row's item. The items are the field's distinct
// ids if every row has one id, and otherwise the rows' pooled vectors.
class Items {
 public:
  static StatusOr<Items> Create(const OpContext& op) {
    Items items(op);
    const auto [rows, dim, units] = items.sizes_;
    const int64_t height = op.In(Op::kW).shape[0];
    OARLOCK_ASSIGN(items.item_of_id_, op.Scratch<int32_t>(height));
    OARLOCK_ASSIGN(items.of_row, op.Scratch<int32_t>(rows));
    OARLOCK_ASSIGN(items.ids, op.Scratch<int64_t>(rows + 1));
    OARLOCK_ASSIGN(items.vectors, op.Scratch<float>(rows * dim));
    OARLOCK_ASSIGN(items.weights, op.Scratch<float>(rows));
    std::fill_n(items.item_of_id_, height, -1);
    return items;
  }

  OARLOCK_INLINE void Load(const Tensor& field) {
    const int64_t* offsets = field.lod[0].offsets;
    distinct = HasOneIdEach(field.lod[0]);
    if (distinct) {
      LoadDistinct(field.ints());
    } else {
      LoadPooled(field.ints(), offsets);
    }
  }

  bool distinct = false;
  int64_t count = 0;
  int32_t* of_row = nullptr;
  int64_t* ids = nullptr;  // If distinct.
  float* vectors = nullptr;
  float* weights = nullptr;

 private:
  explicit Items(const OpContext& op)
      : sizes_(op), table_(op.In(Op::kW).floats()), average_(PoolsByAverage(op)) {}

  OARLOCK_INLINE void LoadDistinct(const int64_t* __restrict row_ids) {
    // Copies, so that the compiler knows that no store changes them.
    int32_t* __restrict item_of_id = item_of_id_;
    int32_t* __restrict row_items = of_row;
    int64_t* __restrict item_ids = ids;
    int32_t next = 0;
    for (int64_t row = 0, rows = sizes_.rows; row < rows; ++row) {
      // With no branch, as this one cannot be predicted.
      const int64_t id = item_ids[next] = row_ids[row];
      const int32_t known = item_of_id[id];
      const int32_t is_new = known >> 31;  // All ones, or zero.
      row_items[row] = item_of_id[id] = (known & ~is_new) | (next & is_new);
      next -= is_new;
    }
    count = next;
    WithWidth<16, 64>(sizes_.dim, [=, table = table_, to = vectors,
                                   to_weights = weights](auto dim) __attribute__((always_inline)) {
      constexpr int32_t kAhead = 16;
      for (int32_t item = 0; item < next; ++item) {
        const float* later = table + item_ids[std::min(item + kAhead, next - 1)] * (dim + 1);
        __builtin_prefetch(later);
        __builtin_prefetch(later + dim);
        const int64_t id = item_ids[item];
        simd::Scale(to + item * dim, table + id * (dim + 1), 1, dim);
        to_weights[item] = table[id * (dim + 1) + dim];
        item_of_id[id] = -1;
      }
    });
  }

  OARLOCK_INLINE void LoadPooled(const int64_t* all_ids, const int64_t* offsets) {
    const int64_t dim = sizes_.dim;
    count = sizes_.rows;
    std::fill_n(vectors, count * dim, 0.0F);
    for (int32_t row = 0; row < count; ++row) {
      float* vector = vectors + row * dim;
      float sum = 0;
      for (int64_t i = offsets[row]; i < offsets[row + 1]; ++i) {
        simd::Add(vector, table_ + all_ids[i] * (dim + 1), dim);
        sum += table_[all_ids[i] * (dim + 1) + dim];
      }
      const float share = PoolWeight(average_, offsets[row + 1] - offsets[row]);
      simd::Scale(vector, vector, share, dim);
      weights[row] = sum * share;
      of_row[row] = row;
    }
  }

  Sizes sizes_;
  const float* table_;
  bool average_;
  int32_t* item_of_id_ = nullptr;  // -1 between fields.
};

// items.vectors * the field's rows of Projection.
Gemm ProjectionOf(const OpContext& op, size_t field, const Items& items, float* projected) {
  const auto [rows, dim, units] = Sizes(op);
  const float* weights = op.In(Op::kProjection).floats() + field * dim * units;
  return {items.vectors, false, weights, false, projected, items.count, units, dim};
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

OARLOCK_CLONED Status FusedFields(const OpContext& op) {
  OARLOCK_TRY(CheckIds(op));
  const auto [rows, dim, units] = Sizes(op);
  OARLOCK_ASSIGN(Items items, Items::Create(op));
  OARLOCK_ASSIGN(float* projected, op.Scratch<float>(rows * units));
  OARLOCK_ASSIGN(float* norms, op.Scratch<float>(rows));
  for (const auto& slot : op.outputs) std::fill_n(slot[0]->floats(), slot[0]->size(), 0.0F);
  float* pairwise = op.Out(Op::kPairwise).floats();
  float* first_order = op.Out(Op::kFirstOrder).floats();
  float* sums = op.Out(Op::kSum).floats();
  const std::span of_row(items.of_row, rows);
  for (size_t field = 0; field < op.Ins(Op::kIds).size(); ++field) {
    items.Load(*op.Ins(Op::kIds)[field]);
    OARLOCK_TRY(Multiply(ProjectionOf(op, field, items, projected)));
    AddGathered(op.Out(Op::kProjected).floats(), projected, of_row, units);
    AddGathered(sums, items.vectors, of_row, dim);
    for (int64_t item = 0; item < items.count; ++item)
      norms[item] = SquaredNorm(items.vectors + item * dim, dim);
    for (int64_t row = 0; row < rows; ++row) {
      pairwise[row] += norms[of_row[row]];
      first_order[row] += items.weights[of_row[row]];
    }
  }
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

OARLOCK_CLONED Status FusedFieldsGrad(const OpContext& op) {
  OARLOCK_TRY(CheckIds(op));
  const auto [rows, dim, units] = Sizes(op);
  OARLOCK_ASSIGN(Items items, Items::Create(op));
  OARLOCK_ASSIGN(float* projected_grads, op.Scratch<float>(rows * units));
  OARLOCK_ASSIGN(float* sum_grads, op.Scratch<float>(2 * rows * (dim + 1)));
  float* vector_grads = sum_grads + rows * dim;
  float* weight_grads = vector_grads + rows * dim;
  float* norm_grads = weight_grads + rows;
  const float* pairwise_grad = op.OutGrad(Op::kPairwise).floats();
  const float* first_order_grad = op.OutGrad(Op::kFirstOrder).floats();
  for (int64_t row = 0; row < rows; ++row) {
    simd::Scale(sum_grads + row * dim, op.ForwardOut(Op::kSum).floats() + row * dim,
                pairwise_grad[row], dim);
  }
  simd::Add(sum_grads, op.OutGrad(Op::kSum).floats(), rows * dim);

  Tensor* table_grad = op.InGrad(Op::kW);
  const std::span of_row(items.of_row, rows);
  int64_t used = 0;
  for (size_t field = 0; field < op.Ins(Op::kIds).size(); ++field) {
    const Tensor& ids = *op.Ins(Op::kIds)[field];
    items.Load(ids);
    const Gemm projection = ProjectionOf(op, field, items, nullptr);
    SumByItem(projected_grads, items.count, op.OutGrad(Op::kProjected).floats(), of_row, units);
    if (const Tensor* grad = op.InGrad(Op::kProjection)) {
      OARLOCK_TRY(
          Multiply(projection.GradientOfB(projected_grads, grad->floats() + field * dim * units)));
    }
    if (table_grad == nullptr) continue;
    SumByItem(vector_grads, items.count, sum_grads, of_row, dim);
    std::fill_n(weight_grads, items.count, 0.0F);
    std::fill_n(norm_grads, items.count, 0.0F);
    for (int64_t row = 0; row < rows; ++row) {
      weight_grads[of_row[row]] += first_order_grad[row];
      norm_grads[of_row[row]] -= pairwise_grad[row];
    }
    Gemm back = projection.GradientOfA(projected_grads, vector_grads);
    back.accumulate = true;
    OARLOCK_TRY(Multiply(back));
    WithWidth<16, 64>(dim, [&](auto w) __attribute__((always_inline)) {
      for (int64_t item = 0; item < items.count; ++item) {
        float* __restrict vector_grad = vector_grads + item * w;
        const float* __restrict vector = items.vectors + item * w;
        const float norm_grad = norm_grads[item];
        for (int64_t i = 0; i < w; ++i) vector_grad[i] += vector[i] * norm_grad;
      }
    });
    AppendRows(op, ids, items, vector_grads, weight_grads, *table_grad, used);
  }
  if (table_grad != nullptr) table_grad->shape[0] = used;
  return OkStatus();
}

}  // namespace

void AddFieldsKernels(OpRegistry& registry) {
  AddKernels(registry, {{"fused_fields", FusedFields}, {"fused_fields_grad", FusedFieldsGrad}});
}

}  // namespace oarlock::cpu
