// The inputs of fused_fields, each as a list of items and each row's item. The items are the
// field's distinct ids if every row has one id, and otherwise the rows' pooled vectors.
#pragma once

#include <algorithm>

#include "base/simd.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/with_width.h"
#include "kernels/ops/embedding.h"
#include "kernels/scalar_math.h"

namespace oarlock::cpu {

struct Items {
  bool distinct;
  int64_t first;  // How many items of other fields are held before these.
  int64_t count;
  int32_t* of_row;
  int64_t* ids;  // If distinct.
  float* vectors;
  float* weights;
};

class FieldItems {
 public:
  // Unless it `holds_all`, each field takes the place of the last, which is still in the cache.
  static StatusOr<FieldItems> Create(const OpContext& op, bool holds_all) {
    FieldItems made(op, holds_all);
    const size_t fields = made.fields_.size();
    const size_t most = made.most_items();
    const int64_t height = op.In(FusedFieldsOp::kW).shape[0];
    OARLOCK_ASSIGN(made.item_of_id_, op.Scratch<int32_t>(height));
    OARLOCK_ASSIGN(made.loaded_, op.Scratch<Items>(fields));
    OARLOCK_ASSIGN(made.next_.of_row, op.Scratch<int32_t>(most));
    OARLOCK_ASSIGN(made.next_.ids, op.Scratch<int64_t>(most + 1));
    OARLOCK_ASSIGN(made.next_.vectors, op.Scratch<float>(most * made.dim_));
    OARLOCK_ASSIGN(made.next_.weights, op.Scratch<float>(most));
    return made;
  }

  // That are held at once.
  size_t most_items() const { return rows_ * (holds_all_ ? fields_.size() : 1); }

  // At most once for each field.
  OARLOCK_INLINE const Items& Load(size_t field) {
    const Tensor& ids = *fields_[field];
    Items& items = loaded_[field] = next_;
    items.distinct = HasOneIdEach(ids.lod[0]);
    if (items.distinct) {
      LoadDistinct(ids.ints(), items);
    } else {
      LoadPooled(ids.ints(), ids.lod[0].offsets, items);
    }
    if (holds_all_) {
      next_.first += items.count;
      next_.of_row += rows_;
      next_.ids += items.count;
      next_.vectors += items.count * dim_;
      next_.weights += items.count;
    }
    return items;
  }

  const Items& Held(size_t field) const { return loaded_[field]; }

 private:
  FieldItems(const OpContext& op, bool holds_all)
      : fields_(op.Ins(FusedFieldsOp::kIds)),
        rows_(op.In(FusedFieldsOp::kIds).lod[0].sequences),
        dim_(op.In(FusedFieldsOp::kW).shape[1] - 1),
        table_(op.In(FusedFieldsOp::kW).floats()),
        average_(PoolsByAverage(op)),
        holds_all_(holds_all) {}

  OARLOCK_INLINE void LoadDistinct(const int64_t* __restrict row_ids, Items& items) {
    // Copies, so that the compiler knows that no store changes them.
    int32_t* __restrict item_of_id = item_of_id_;
    int32_t* __restrict row_items = items.of_row;
    int64_t* __restrict item_ids = items.ids;
    // Only these entries are set, as a large step has far more ids than one tile of its rows.
    for (int64_t row = 0, rows = rows_; row < rows; ++row) item_of_id[row_ids[row]] = -1;
    int32_t next = 0;
    for (int64_t row = 0, rows = rows_; row < rows; ++row) {
      // With no branch, as this one cannot be predicted.
      const int64_t id = item_ids[next] = row_ids[row];
      const int32_t known = item_of_id[id];
      const int32_t is_new = known >> 31;  // All ones, or zero.
      row_items[row] = item_of_id[id] = (known & ~is_new) | (next & is_new);
      next -= is_new;
    }
    items.count = next;
    WithWidth<16, 64>(dim_, [=, table = table_, to = items.vectors,
                             to_weights = items.weights](auto dim) __attribute__((always_inline)) {
      constexpr int32_t kAhead = 16;
      for (int32_t item = 0; item < next; ++item) {
        const float* later = table + item_ids[std::min(item + kAhead, next - 1)] * (dim + 1);
        __builtin_prefetch(later);
        __builtin_prefetch(later + dim);
        const int64_t id = item_ids[item];
        simd::Scale(to + item * dim, table + id * (dim + 1), 1, dim);
        to_weights[item] = table[id * (dim + 1) + dim];
      }
    });
  }

  OARLOCK_INLINE void LoadPooled(const int64_t* all_ids, const int64_t* offsets,
                                 Items& items) const {
    const int64_t dim = dim_;
    items.count = rows_;
    std::fill_n(items.vectors, rows_ * dim, 0.0F);
    for (int32_t row = 0; row < rows_; ++row) {
      float* vector = items.vectors + row * dim;
      float sum = 0;
      for (int64_t i = offsets[row]; i < offsets[row + 1]; ++i) {
        simd::Add(vector, table_ + all_ids[i] * (dim + 1), dim);
        sum += table_[all_ids[i] * (dim + 1) + dim];
      }
      const float share = PoolWeight(average_, offsets[row + 1] - offsets[row]);
      simd::Scale(vector, vector, share, dim);
      items.weights[row] = sum * share;
      items.of_row[row] = row;
    }
  }

  std::span<const Tensor* const> fields_;
  int64_t rows_;
  int64_t dim_;
  const float* table_;
  bool average_;
  bool holds_all_;
  int32_t* item_of_id_ = nullptr;  // Holds only for the ids of the present field.
  Items* loaded_ = nullptr;
  Items next_ = {};
};

}  // namespace oarlock::cpu
