// What the routines need of a vector. Every function in this folder's headers is a template over an
// instruction set `Set`, which is private to one file and has:
//
//   Floats, kLanes                  a vector, and the floats in it
//   kRegisters                      how many vectors the processor holds
//   MulAdd(a, b, c)                 a * b + c
//   LoadFirst(from, count)          `count` floats and then zeros; it reads no others
//   StoreFirst(to, floats, count)   in both of these, `count` is from 1 to kLanes
#pragma once

#include "kernels/cpu/vector/target.h"

namespace oarlock::cpu::vector {

// Only a vector that `is_partial` goes by `count`.
template <typename Set>
OARLOCK_INLINE typename Set::Floats Load(const float* from, bool is_partial = false,
                                         int64_t count = 0) {
  if (is_partial) return Set::LoadFirst(from, count);
  typename Set::Floats floats;
  std::memcpy(&floats, from, sizeof(floats));
  return floats;
}

template <typename Set>
OARLOCK_INLINE void Store(float* to, typename Set::Floats floats, bool is_partial = false,
                          int64_t count = 0) {
  if (is_partial) {
    Set::StoreFirst(to, floats, count);
  } else {
    std::memcpy(to, &floats, sizeof(floats));
  }
}

template <typename Set>
OARLOCK_INLINE typename Set::Floats Broadcast(float value) {
  return value - typename Set::Floats{};
}

// The lanes of a and b in turn, from lane kFirst on.
template <typename Set, int kFirst, int... kLane>
OARLOCK_INLINE typename Set::Floats Zip(typename Set::Floats a, typename Set::Floats b,
                                        std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * Set::kLanes)...);
}

// Writes the transpose of a block of up to kLanes rows and columns, as kLanes whole vectors.
template <typename Set>
OARLOCK_INLINE void Transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                              float* to, int64_t to_stride) {
  using Floats = typename Set::Floats;
  constexpr int kLanes = Set::kLanes;
  constexpr std::make_integer_sequence<int, kLanes> kEachLane;
  Floats block[kLanes];
  OARLOCK_UNROLLED
  for (int i = 0; i < kLanes; ++i)
    block[i] = i < rows ? Set::LoadFirst(from + i * from_stride, columns) : Floats{};
  OARLOCK_UNROLLED
  for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Floats zipped[kLanes];
    OARLOCK_UNROLLED
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      zipped[2 * i] = Zip<Set, 0>(block[i], block[i + kLanes / 2], kEachLane);
      zipped[2 * i + 1] = Zip<Set, kLanes / 2>(block[i], block[i + kLanes / 2], kEachLane);
    }
    OARLOCK_UNROLLED
    for (int i = 0; i < kLanes; ++i) block[i] = zipped[i];
  }
  OARLOCK_UNROLLED
  for (int i = 0; i < kLanes; ++i) Store<Set>(to + i * to_stride, block[i]);
}

// Calls Strip<Set, kVectors, kPartial>::Run(arguments...) for the fewest vectors that hold `width`
// floats. kPartial says that the last of them is not full.
template <typename Set, template <typename, int, bool> typename Strip, int kVectors,
          typename... Arguments>
OARLOCK_INLINE void RunStrip(int64_t width, const Arguments&... arguments) {
  if constexpr (kVectors > 1) {
    if (width <= (kVectors - 1) * Set::kLanes)
      return RunStrip<Set, Strip, kVectors - 1>(width, arguments...);
  }
  if (width == kVectors * Set::kLanes) return Strip<Set, kVectors, false>::Run(arguments...);
  Strip<Set, kVectors, true>::Run(arguments...);
}

}  // namespace oarlock::cpu::vector
