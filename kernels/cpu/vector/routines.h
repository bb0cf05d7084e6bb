// The inner loops that keep their sums in registers. Each is written once, as a template over an
// instruction set, and compiled for each set that the architecture has. Sets round differently, as
// only some can fuse a multiplication with an addition. No result depends on an address.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace oarlock::cpu {

// The most floats in any set's vector.
inline constexpr int64_t kMostLanes = 16;

inline int64_t WholeVectors(int64_t floats) {
  return (floats + kMostLanes - 1) / kMostLanes * kMostLanes;
}

// Element (row, column) is values[row * row_stride + column * column_stride].
struct Strided {
  Strided Transposed() const { return {values, column_stride, row_stride}; }

  const float* values;
  int64_t row_stride;
  int64_t column_stride = 1;
};

// c = base + a * b + bias, through a ReLU on request. a is [m, k] and b is [k, n], and one of b's
// strides is 1. VectorRoutines::multiply adds an element's terms in the order of k, so there a
// row's result does not depend on the other rows.
struct MatrixProduct {
  // Products work on this much of b at a time, and may copy it.
  static constexpr int64_t kPanelDepth = 256;
  static constexpr int64_t kPanelFloats = kPanelDepth * 4 * kMostLanes;

  Strided a;
  Strided b;
  float* c;
  int64_t c_stride;
  int64_t m;
  int64_t n;
  int64_t k;
  const float* base = nullptr;  // Laid out as c, which it may be.
  const float* bias = nullptr;  // One for each column.
  bool relu = false;
};

// Each row picks one item in each of some fields: item[field * rows + row].
struct Picks {
  const int32_t* item;
  int64_t fields;
  int64_t rows;
};

// `width` columns of a matrix with a row for each row of some picks.
template <typename Float>
struct Columns {
  Float* values;
  int64_t stride;
  int64_t width;
};

// The input of pairwise_dots: each row is `fields` vectors of `dim` numbers.
struct FieldVectors {
  // What VectorRoutines::dots needs as scratch.
  int64_t scratch_floats() const { return WholeVectors(dim) * kMostLanes; }

  const float* values;
  int64_t rows;
  int64_t fields;
  int64_t dim;
};

struct VectorRoutines {
  std::string_view instruction_set;

  // `panel` is scratch of MatrixProduct::kPanelFloats.
  void (*multiply)(const MatrixProduct& product, float* panel);

  // In both of these, an item takes WholeVectors(width) floats of `items`.
  // Sets each row to the sum of the items that it picks, plus its old value if `accumulate`.
  void (*gather)(const Picks& picks, const float* items, Columns<float> rows, bool accumulate);
  // Adds each row to the items that it picks.
  void (*scatter)(const Picks& picks, Columns<const float> rows, float* items);

  // pairwise_dots and its gradient.
  void (*dots)(const FieldVectors& x, float* out, float* scratch);
  void (*dots_grad)(const FieldVectors& x, const float* out_grad, float* x_grad);
};

// Those that this processor can run, the widest first.
std::span<const VectorRoutines> SupportedRoutines();
inline const VectorRoutines& WidestRoutines() { return SupportedRoutines().front(); }

// Call one of the last two only if the processor has that set.
VectorRoutines BaselineRoutines();
VectorRoutines Avx2Routines();
VectorRoutines Avx512Routines();

}  // namespace oarlock::cpu
