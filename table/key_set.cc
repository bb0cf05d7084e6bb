#include "table/key_set.h"

#include <algorithm>
#include <array>

#include "base/simd.h"

namespace oarlock {

// Most keys of a step repeat. So a first pass over a group of keys only reads the set, which lets
// all its lookups overlap, and a second pass adds those that it did not find at home.
OARLOCK_CLONED void KeySet::Number(std::span<uint64_t> keys) {
  constexpr size_t kGroup = 64;
  uint32_t* const slots = slots_.data();
  uint64_t* const known = keys_.data();
  const size_t last_slot = slots_.size() - 1;
  const int shift = shift_;
  uint32_t size = size_;
  alignas(64) std::array<uint64_t, kGroup> numbers;  // From 1.
  alignas(64) std::array<uint64_t, kGroup> homes;
  alignas(64) std::array<uint64_t, kGroup> found;
  for (size_t first = 0; first < keys.size(); first += kGroup) {
    uint64_t* const group = keys.data() + first;
    const size_t count = std::min(kGroup, keys.size() - first);
    for (size_t i = 0; i < count; ++i) homes[i] = Home(group[i], shift);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) found[i] = known[numbers[i] = slots[homes[i]]];
    uint64_t missed = 0;
    for (uint64_t i = 0; i < count; ++i) {
      const uint64_t differs = found[i] != group[i] ? 1 : 0;
      const uint64_t is_empty = numbers[i] == 0 ? 1 : 0;
      missed |= (differs | is_empty) << i;
    }
    for (; missed != 0; missed &= missed - 1) {
      const int i = std::countr_zero(missed);
      numbers[i] = Insert(group[i], homes[i], slots, last_slot, known, size) + 1;
    }
    for (size_t i = 0; i < count; ++i) group[i] = numbers[i] - 1;
  }
  size_ = size;
}

}  // namespace oarlock
