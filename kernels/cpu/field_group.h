// The inputs of fused_fields and fused_projections. In a click log most of a field's values repeat
// within a few hundred rows. So each field becomes a list of items, of which each row picks one. An
// item is multiplied once, and a row only adds up what its items gave. That takes about a third of
// the arithmetic of a product over all rows, and never writes out the rows' vectors.
//
// The items are a field's distinct ids if every row has one id, and otherwise the rows' pooled
// vectors.
#pragma once

#include "framework/op.h"
#include "kernels/cpu/vector/routines.h"

namespace oarlock::cpu {

// Walks through an op's fields, a few at a time, so that their items stay in the cache. Its memory
// is the op's scratch.
class FieldGroup {
 public:
  // The first `dim` columns of W are a vector. A column after those is a weight.
  static StatusOr<FieldGroup> Create(const OpContext& op, int64_t dim);

  // Loads the next fields. Returns false if none is left.
  bool Next();

  bool is_first() const { return first_field_ == 0; }
  Picks picks() const { return {picks_, fields_, rows_}; }
  int64_t items() const { return first_items_[fields_]; }
  int64_t most_items() const { return kEnoughItems + rows_; }
  // An item takes WholeVectors(dim) floats, in this and in the gradients below.
  const float* vectors() const { return vectors_; }
  const float* weights() const { return weights_; }

  // Adds these fields' share of the joined vectors times `projection` to `out`. The first group
  // sets `out` instead.
  Status Project(const Tensor& projection, const Tensor& out) const;
  // Sets these fields' rows of `projection_grad`, and adds to `vector_grads`. Either may be null.
  Status ProjectBack(const Tensor& projection, const Tensor& out_grad,
                     const Tensor* projection_grad, float* vector_grads) const;
  // Appends the items' gradients to the selected rows `grad`, of which it keeps the row count.
  // `weight_grads` is null if W has no weights.
  void AppendRows(const float* vector_grads, const float* weight_grads, Tensor& grad);

 private:
  // A group ends with the field that brings it to this many.
  static constexpr int64_t kEnoughItems = 768;
  // Projections go by blocks of this many columns.
  static constexpr int64_t kBlockColumns = 64;

  FieldGroup(const OpContext& op, int64_t dim);

  // These two load a field's items from number `first` on, and return the number after their last.
  int32_t LoadDistinct(const int64_t* row_ids, int32_t first, int32_t* picks);
  int32_t LoadPooled(const Tensor& ids, int32_t first, int32_t* picks);
  // Where a block of one of these fields starts in a projection.
  int64_t Corner(const Tensor& projection, int64_t field, int64_t column) const {
    return (first_field_ + field) * dim_ * projection.shape[1] + column;
  }

  OpContext::Slot features_;
  const float* table_;
  int64_t table_width_;
  int64_t rows_;
  int64_t dim_;
  bool average_;
  const int64_t* single_offsets_ = nullptr;  // Known to give each row one id. Features share them.
  int64_t appended_rows_ = 0;

  int64_t first_field_ = 0;
  int64_t fields_ = 0;
  int32_t* first_items_ = nullptr;  // For each field, and one more.
  bool* is_distinct_ = nullptr;     // For each field.
  int32_t* picks_ = nullptr;
  int64_t* ids_ = nullptr;  // For each item of a distinct field.
  float* vectors_ = nullptr;
  float* weights_ = nullptr;

  int32_t* first_row_of_id_ = nullptr;  // Holds only for the ids of the field that is being loaded.
  int32_t* item_of_row_ = nullptr;      // Holds only for those first rows.
  float* block_ = nullptr;              // A block of the items' products, or of their gradients.
};

}  // namespace oarlock::cpu
