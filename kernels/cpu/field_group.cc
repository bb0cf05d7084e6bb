#include "kernels/cpu/field_group.h"

#include <algorithm>

#include "base/simd.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/with_width.h"
#include "kernels/ops/embedding.h"
#include "kernels/scalar_math.h"

namespace oarlock::cpu {
namespace {

OARLOCK_CLONED void CopyItems(const float* table, int64_t table_width, std::span<const int64_t> ids,
                              int64_t dim, float* vectors, float* weights) {
  WithWidth<16, 64>(dim, [=](auto width) __attribute__((always_inline)) {
    const int64_t stride = WholeVectors(width);
    for (size_t item = 0; item < ids.size(); ++item) {
      const float* row = table + ids[item] * table_width;
      simd::Scale(vectors + item * stride, row, 1, width);
      std::fill_n(vectors + item * stride + width, stride - width, 0.0F);
      if (table_width > width) weights[item] = row[width];
    }
  });
}

OARLOCK_CLONED void JoinRows(const float* vectors, const float* weights, int64_t count, int64_t dim,
                             float* rows) {
  WithWidth<16, 64>(dim, [=](auto width) __attribute__((always_inline)) {
    const int64_t stride = weights != nullptr ? width + 1 : width;
    for (int64_t item = 0; item < count; ++item) {
      simd::Scale(rows + item * stride, vectors + item * WholeVectors(width), 1, width);
      if (weights != nullptr) rows[item * stride + width] = weights[item];
    }
  });
}

}  // namespace

FieldGroup::FieldGroup(const OpContext& op, int64_t dim)
    : features_(op.Ins(LookupTableOp::kIds)),
      table_(op.In(LookupTableOp::kW).floats()),
      table_width_(op.In(LookupTableOp::kW).shape[1]),
      rows_(features_[0]->lod[0].sequences),
      dim_(dim),
      average_(PoolsByAverage(op)) {}

StatusOr<FieldGroup> FieldGroup::Create(const OpContext& op, int64_t dim) {
  OARLOCK_TRY(CheckIds(op));
  FieldGroup made(op, dim);
  const size_t fields = made.features_.size();
  const size_t items = made.most_items();
  OARLOCK_ASSIGN(made.first_items_, op.Scratch<int32_t>(fields + 1));
  OARLOCK_ASSIGN(made.is_distinct_, op.Scratch<bool>(fields));
  OARLOCK_ASSIGN(made.picks_, op.Scratch<int32_t>(fields * made.rows_));
  OARLOCK_ASSIGN(made.ids_, op.Scratch<int64_t>(items));
  OARLOCK_ASSIGN(made.vectors_, op.Scratch<float>(items * WholeVectors(dim)));
  OARLOCK_ASSIGN(made.weights_, op.Scratch<float>(items));
  OARLOCK_ASSIGN(made.first_row_of_id_, op.Scratch<int32_t>(op.In(LookupTableOp::kW).shape[0]));
  OARLOCK_ASSIGN(made.item_of_row_, op.Scratch<int32_t>(made.rows_));
  OARLOCK_ASSIGN(made.block_, op.Scratch<float>(items * kBlockColumns));
  made.first_items_[0] = 0;
  return made;
}

bool FieldGroup::Next() {
  first_field_ += std::exchange(fields_, 0);
  for (; first_field_ + fields_ < std::ssize(features_) && items() < kEnoughItems; ++fields_) {
    const Tensor& ids = *features_[first_field_ + fields_];
    const LodLevel level = ids.lod[0];
    const bool is_distinct = level.offsets == single_offsets_ || HasOneIdEach(level);
    if (is_distinct) single_offsets_ = level.offsets;
    const int32_t first = first_items_[fields_];
    int32_t* picks = picks_ + fields_ * rows_;
    is_distinct_[fields_] = is_distinct;
    first_items_[fields_ + 1] =
        is_distinct ? LoadDistinct(ids.ints(), first, picks) : LoadPooled(ids, first, picks);
  }
  return fields_ > 0;
}

// In three passes, so that no load waits for a store of its own pass, and no branch depends on ids.
int32_t FieldGroup::LoadDistinct(const int64_t* __restrict row_ids, int32_t first,
                                 int32_t* __restrict picks) {
  // Copies, so that the compiler knows that no store changes them.
  int32_t* __restrict first_row_of_id = first_row_of_id_;
  int32_t* __restrict item_of_row = item_of_row_;
  int64_t* __restrict ids = ids_;
  const int64_t rows = rows_;
#pragma GCC unroll 4
  for (int64_t row = rows - 1; row >= 0; --row)
    first_row_of_id[row_ids[row]] = static_cast<int32_t>(row);
  int64_t next = first;
#pragma GCC unroll 4
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t id = ids[next] = row_ids[row];
    const int32_t first_row = picks[row] = first_row_of_id[id];
    item_of_row[row] = static_cast<int32_t>(next);
    next += first_row == row ? 1 : 0;
  }
#pragma GCC unroll 4
  for (int64_t row = 0; row < rows; ++row) picks[row] = item_of_row[picks[row]];
  CopyItems(table_, table_width_, {ids + first, ids + next}, dim_,
            vectors_ + first * WholeVectors(dim_), weights_ + first);
  return static_cast<int32_t>(next);
}

int32_t FieldGroup::LoadPooled(const Tensor& ids, int32_t first, int32_t* picks) {
  const int64_t* offsets = ids.lod[0].offsets;
  const int64_t stride = WholeVectors(dim_);
  std::fill_n(vectors_ + first * stride, rows_ * stride, 0.0F);
  int32_t item = first;
  for (int64_t row = 0; row < rows_; ++row, ++item) {
    float* vector = vectors_ + item * stride;
    float weight = 0;
    for (int64_t i = offsets[row]; i < offsets[row + 1]; ++i) {
      const float* own = table_ + ids.ints()[i] * table_width_;
      simd::Add(vector, own, dim_);
      if (table_width_ > dim_) weight += own[dim_];
    }
    const float share = PoolWeight(average_, offsets[row + 1] - offsets[row]);
    simd::Scale(vector, vector, share, dim_);
    weights_[item] = weight * share;
    picks[row] = item;
  }
  return item;
}

Status FieldGroup::Project(const Tensor& projection, const Tensor& out) const {
  const int64_t units = projection.shape[1];
  const int64_t vector_stride = WholeVectors(dim_);
  for (int64_t column = 0; column < units; column += kBlockColumns) {
    const int64_t width = std::min(kBlockColumns, units - column);
    const int64_t stride = WholeVectors(width);
    for (int64_t field = 0; field < fields_; ++field) {
      const int64_t first = first_items_[field];
      OARLOCK_TRY(Multiply({.a = {vectors_ + first * vector_stride, vector_stride},
                            .b = {projection.floats() + Corner(projection, field, column), units},
                            .c = block_ + first * stride,
                            .c_stride = stride,
                            .m = first_items_[field + 1] - first,
                            .n = width,
                            .k = dim_}));
    }
    WidestRoutines().gather(picks(), block_, {out.floats() + column, units, width}, !is_first());
  }
  return OkStatus();
}

Status FieldGroup::ProjectBack(const Tensor& projection, const Tensor& out_grad,
                               const Tensor* projection_grad, float* vector_grads) const {
  const int64_t units = projection.shape[1];
  const int64_t vector_stride = WholeVectors(dim_);
  for (int64_t column = 0; column < units; column += kBlockColumns) {
    const int64_t width = std::min(kBlockColumns, units - column);
    const int64_t stride = WholeVectors(width);
    std::fill_n(block_, items() * stride, 0.0F);
    WidestRoutines().scatter(picks(), {out_grad.floats() + column, units, width}, block_);
    for (int64_t field = 0; field < fields_; ++field) {
      const int64_t first = first_items_[field];
      const int64_t count = first_items_[field + 1] - first;
      const int64_t corner = Corner(projection, field, column);
      const Strided grads = {block_ + first * stride, stride};
      if (projection_grad != nullptr) {
        const Strided vectors = {vectors_ + first * vector_stride, vector_stride};
        OARLOCK_TRY(Multiply({vectors.Transposed(), grads, projection_grad->floats() + corner,
                              units, dim_, width, count}));
      }
      if (vector_grads == nullptr) continue;
      const Strided weights = {projection.floats() + corner, units};
      float* own = vector_grads + first * vector_stride;
      OARLOCK_TRY(
          Multiply({grads, weights.Transposed(), own, vector_stride, count, dim_, width, own}));
    }
  }
  return OkStatus();
}

void FieldGroup::AppendRows(const float* vector_grads, const float* weight_grads, Tensor& grad) {
  const int64_t stride = WholeVectors(dim_);
  int64_t used = appended_rows_;
  for (int64_t field = 0; field < fields_; ++field) {
    const int64_t first = first_items_[field];
    const int64_t count = first_items_[field + 1] - first;
    if (is_distinct_[field]) {
      JoinRows(vector_grads + first * stride,
               weight_grads != nullptr ? weight_grads + first : nullptr, count, dim_,
               grad.floats() + used * table_width_);
      std::copy_n(ids_ + first, count, grad.row_ids + used);
      used += count;
      continue;
    }
    const Tensor& ids = *features_[first_field_ + field];
    const int64_t* offsets = ids.lod[0].offsets;
    for (int64_t row = 0; row < rows_; ++row) {
      const float share = PoolWeight(average_, offsets[row + 1] - offsets[row]);
      for (int64_t i = offsets[row]; i < offsets[row + 1]; ++i, ++used) {
        float* own = grad.floats() + used * table_width_;
        simd::Scale(own, vector_grads + (first + row) * stride, share, dim_);
        if (weight_grads != nullptr) own[dim_] = weight_grads[first + row] * share;
        grad.row_ids[used] = ids.ints()[i];
      }
    }
  }
  grad.shape[0] = appended_rows_ = used;
}

}  // namespace oarlock::cpu
