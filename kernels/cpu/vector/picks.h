// VectorRoutines::gather and scatter. A row stays in registers while it meets all its fields.
#pragma once

#include "kernels/cpu/vector/lanes.h"

namespace oarlock::cpu::vector {

template <typename Set, int kVectors, bool kPartial>
struct GatherStrip {
  static void Run(Picks picks, const float* items, int64_t item_stride, Columns<float> rows,
                  bool accumulate) {
    constexpr int64_t kLanes = Set::kLanes;
    const int64_t rest = rows.width - (kVectors - 1) * kLanes;
    for (int64_t row = 0; row < picks.rows; ++row) {
      float* own = rows.values + row * rows.stride;
      typename Set::Floats sums[kVectors] = {};
      if (accumulate) {
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v)
          sums[v] = Load<Set>(own + v * kLanes, kPartial && v == kVectors - 1, rest);
      }
      for (int64_t field = 0; field < picks.fields; ++field) {
        const float* item = items + picks.item[field * picks.rows + row] * item_stride;
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v) sums[v] += Load<Set>(item + v * kLanes);
      }
      OARLOCK_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        Store<Set>(own + v * kLanes, sums[v], kPartial && v == kVectors - 1, rest);
    }
  }
};

template <typename Set, int kVectors, bool kPartial>
struct ScatterStrip {
  static void Run(Picks picks, Columns<const float> rows, float* items, int64_t item_stride) {
    constexpr int64_t kLanes = Set::kLanes;
    const int64_t rest = rows.width - (kVectors - 1) * kLanes;
    for (int64_t row = 0; row < picks.rows; ++row) {
      const float* own = rows.values + row * rows.stride;
      typename Set::Floats terms[kVectors];
      OARLOCK_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        terms[v] = Load<Set>(own + v * kLanes, kPartial && v == kVectors - 1, rest);
      for (int64_t field = 0; field < picks.fields; ++field) {
        float* item = items + picks.item[field * picks.rows + row] * item_stride;
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v)
          Store<Set>(item + v * kLanes, Load<Set>(item + v * kLanes) + terms[v]);
      }
    }
  }
};

template <typename Set>
inline constexpr int kPickedVectors = Set::kLanes == kMostLanes ? 4 : 8;

template <typename Set>
void Gather(const Picks& picks, const float* items, Columns<float> rows, bool accumulate) {
  constexpr int64_t kWidth = kPickedVectors<Set> * Set::kLanes;
  for (int64_t column = 0; column < rows.width; column += kWidth) {
    const Columns<float> part = {rows.values + column, rows.stride,
                                 std::min(kWidth, rows.width - column)};
    RunStrip<Set, GatherStrip, kPickedVectors<Set>>(part.width, picks, items + column,
                                                    WholeVectors(rows.width), part, accumulate);
  }
}

template <typename Set>
void Scatter(const Picks& picks, Columns<const float> rows, float* items) {
  constexpr int64_t kWidth = kPickedVectors<Set> * Set::kLanes;
  for (int64_t column = 0; column < rows.width; column += kWidth) {
    const Columns<const float> part = {rows.values + column, rows.stride,
                                       std::min(kWidth, rows.width - column)};
    RunStrip<Set, ScatterStrip, kPickedVectors<Set>>(part.width, picks, part, items + column,
                                                     WholeVectors(rows.width));
  }
}

}  // namespace oarlock::cpu::vector
