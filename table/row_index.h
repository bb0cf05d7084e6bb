#pragma once

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include <bit>
#include <cstdint>
#include <span>
#include <utility>

#include "base/simd.h"
#include "table/slot_memory.h"

namespace oarlock {

// One partition's open-addressed map from a key's 32-bit tag to row numbers. Keys are kept only in
// the rows, so a match is a candidate that the caller confirms. A tag also gives a slot's home, so
// growing touches no row.
class RowIndex {
 public:
  struct Slot {
    uint32_t tag = 0;
    uint32_t row = 0;  // 0 in an empty slot.
  };

  static constexpr int kLeastSlots = 32;

  // Partitions of different first sizes do not all grow in the same step.
  explicit RowIndex(size_t slots) { Resize(slots); }
  RowIndex(RowIndex&&) = default;

  const Slot* Home(uint32_t tag) const { return &slots_[(uint64_t{tag} * slots_.size()) >> 32]; }
  const Slot* After(const Slot* slot) const {
    return slot == &slots_.back() ? slots_.data() : slot + 1;
  }
  // GCC drops a call of a function that only prefetches, unless that is inlined first.
  static OARLOCK_INLINE void Prefetch(const Slot* home) {
    __builtin_prefetch(home);
    __builtin_prefetch(home + kWindow - 1);
  }
  // The first slot from `slot` on that is empty or has `tag`.
  OARLOCK_INLINE const Slot* Seek(const Slot* slot, uint32_t tag) const {
#if defined(__SSE2__)
    // Where a search ends cannot be predicted, so it looks at a few slots with no branch.
    // NOLINTBEGIN(portability-simd-intrinsics): the plain loop below serves other processors.
    const __m128i wanted = _mm_set1_epi64x(tag);
    for (const Slot* last = &slots_.back(); last - slot >= kWindow; slot += kWindow) {
      const auto* pairs = reinterpret_cast<const __m128i*>(slot);
      const unsigned found =
          _mm_movemask_epi8(_mm_packs_epi32(_mm_cmpeq_epi32(_mm_loadu_si128(pairs), wanted),
                                            _mm_cmpeq_epi32(_mm_loadu_si128(pairs + 1), wanted)));
      if (found != 0) [[likely]]
        return slot + std::countr_zero(found) / 4;
    }
    // NOLINTEND(portability-simd-intrinsics)
#endif
    while (slot->row != 0 && slot->tag != tag) slot = After(slot);
    return slot;
  }

  void Insert(uint32_t tag, uint32_t row) {
    if (++rows_ * 4 > slots_.size() * 3) Resize(slots_.size() * 2);
    Place({tag, row});
  }

  void Renumber(const Slot* slot, uint32_t row) { Own(slot).row = row; }

  // Later entries move up, so that no search for them ends at the gap.
  void Erase(const Slot* gap) {
    const auto distance = [this](const Slot* from, const Slot* to) {
      return to >= from ? to - from : to - from + std::ssize(slots_);
    };
    for (const Slot* slot = After(gap); slot->row != 0; slot = After(slot)) {
      if (distance(Home(slot->tag), slot) < distance(gap, slot)) continue;
      Own(gap) = *slot;
      gap = slot;
    }
    Own(gap) = {};
    if (--rows_ * 4 < slots_.size() && slots_.size() >= 2 * kLeastSlots) Resize(slots_.size() / 2);
  }

  size_t rows() const { return rows_; }
  std::span<const Slot> slots() const { return slots_; }

 private:
  static constexpr int kWindow = 4;

  Slot& Own(const Slot* slot) { return slots_[slot - slots_.data()]; }

  void Place(Slot entry) {
    const Slot* slot = Seek(Home(entry.tag), entry.tag);
    while (slot->row != 0) slot = Seek(After(slot), entry.tag);
    Own(slot) = entry;
  }

  void Resize(size_t slots) {
    const std::shared_ptr<void> old_memory =
        std::exchange(memory_, AllocateSlots(slots * sizeof(Slot)));
    const std::span old = std::exchange(slots_, {static_cast<Slot*>(memory_.get()), slots});
    size_t used = 0;
    for (const Slot entry : old) {  // With no branch, as this one cannot be predicted.
      old[used] = entry;
      used += entry.row != 0 ? 1 : 0;
    }
    for (const Slot entry : old.first(used)) Place(entry);
  }

  std::span<Slot> slots_;
  size_t rows_ = 0;
  std::shared_ptr<void> memory_;
};

}  // namespace oarlock
