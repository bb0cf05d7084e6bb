// VectorRoutines::multiply. It never copies a, and copies b only where that pays, so a small
// product costs little more than its arithmetic.
#pragma once

#include "kernels/cpu/vector/lanes.h"

namespace oarlock::cpu::vector {

// A product whose b has contiguous rows that fit kVectors vectors.
template <typename Set, int kVectors, bool kPartial>
struct ProductStrip {
  using Floats = typename Set::Floats;
  static constexpr int64_t kLanes = Set::kLanes;
  // The sums, one row of b and one number of a must fit the registers.
  static constexpr int kMostRows = std::min(8, (Set::kRegisters - kVectors - 1) / kVectors);

  static void Run(const MatrixProduct& product) { Rows<kMostRows>(product, 0); }

  template <int kRows>
  OARLOCK_INLINE static void Rows(const MatrixProduct& given, int64_t row) {
    // A copy, so that the compiler knows that no store changes it.
    const MatrixProduct product = given;
    for (; row + kRows <= product.m; row += kRows) Tile<kRows>(product, row);
    if constexpr (kRows > 1) Rows<(kRows > 4 ? 4 : kRows / 2)>(given, row);
  }

  template <int kRows>
  OARLOCK_INLINE static void Tile(const MatrixProduct& product, int64_t row) {
    const int64_t rest = product.n - (kVectors - 1) * kLanes;
    const int64_t corner = row * product.c_stride;
    Floats sums[kRows][kVectors];
    OARLOCK_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      OARLOCK_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = corner + r * product.c_stride + v * kLanes;
        sums[r][v] =
            product.base != nullptr ? Load<Set>(product.base + at, IsPartial(v), rest) : Floats{};
      }
    }
    const float* a = product.a.values + row * product.a.row_stride;
    const float* b = product.b.values;
    for (int64_t left = product.k; left > 0; --left) {
      Floats of_b[kVectors];
      OARLOCK_UNROLLED
      for (int v = 0; v < kVectors; ++v) of_b[v] = Load<Set>(b + v * kLanes, IsPartial(v), rest);
      OARLOCK_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        const Floats of_a = Broadcast<Set>(a[r * product.a.row_stride]);
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v) sums[r][v] = Set::MulAdd(of_a, of_b[v], sums[r][v]);
      }
      a += product.a.column_stride;
      b += product.b.row_stride;
    }
    if (product.bias != nullptr) {
      OARLOCK_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        const Floats bias = Load<Set>(product.bias + v * kLanes, IsPartial(v), rest);
        OARLOCK_UNROLLED
        for (int r = 0; r < kRows; ++r) sums[r][v] += bias;
      }
    }
    if (product.relu) {
      OARLOCK_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        // As Relu does, this passes a NaN on.
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v) sums[r][v] = sums[r][v] < 0 ? Floats{} : sums[r][v];
      }
    }
    OARLOCK_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      float* c = product.c + corner + r * product.c_stride;
      OARLOCK_UNROLLED
      for (int v = 0; v < kVectors; ++v) Store<Set>(c + v * kLanes, sums[r][v], IsPartial(v), rest);
    }
  }

  static constexpr bool IsPartial(int v) { return kPartial && v == kVectors - 1; }
};

// Copies [depth, width] of b into rows of whole vectors.
template <typename Set>
Strided CopyPanel(Strided b, int64_t depth, int64_t width, float* panel) {
  constexpr int64_t kLanes = Set::kLanes;
  const int64_t stride = (width + kLanes - 1) / kLanes * kLanes;
  if (b.column_stride == 1) {
    for (int64_t row = 0; row < depth; ++row) {
      for (int64_t column = 0; column < width; column += kLanes) {
        Store<Set>(panel + row * stride + column,
                   Load<Set>(b.values + row * b.row_stride + column, column + kLanes > width,
                             width - column));
      }
    }
    return {panel, stride};
  }
  for (int64_t column = 0; column < width; column += kLanes) {
    for (int64_t row = 0; row < depth; row += kLanes) {
      Transpose<Set>(b.values + column * b.column_stride + row, b.column_stride,
                     std::min(kLanes, width - column), std::min(kLanes, depth - row),
                     panel + row * stride + column, stride);
    }
  }
  return {panel, stride};
}

template <typename Set>
void Multiply(const MatrixProduct& whole, float* panel) {
  constexpr int kVectors = Set::kRegisters / 8;
  constexpr int64_t kWidth = kVectors * Set::kLanes;
  // From this many rows on, reading b aligned and in one piece wins back the copy.
  constexpr int64_t kManyRows = 48;
  const bool copies = whole.b.column_stride != 1 || whole.m >= kManyRows;
  const int64_t panels = std::max<int64_t>((whole.k - 1) / MatrixProduct::kPanelDepth + 1, 1);
  for (int64_t index = 0; index < panels; ++index) {
    const int64_t first = whole.k * index / panels;
    const bool is_last = index + 1 == panels;
    const float* base = index > 0 ? whole.c : whole.base;
    for (int64_t column = 0; column < whole.n; column += kWidth) {
      MatrixProduct part = whole;
      part.k = whole.k * (index + 1) / panels - first;
      part.n = std::min(kWidth, whole.n - column);
      part.c += column;
      part.base = base != nullptr ? base + column : nullptr;
      part.bias = is_last && whole.bias != nullptr ? whole.bias + column : nullptr;
      part.relu = is_last && whole.relu;
      if (part.k > 0) {
        part.a.values += first * whole.a.column_stride;
        part.b.values += first * whole.b.row_stride + column * whole.b.column_stride;
        if (copies) part.b = CopyPanel<Set>(part.b, part.k, part.n, panel);
      }
      RunStrip<Set, ProductStrip, kVectors>(part.n, part);
    }
  }
}

}  // namespace oarlock::cpu::vector
