#pragma once

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>

#include "base/simd.h"

namespace oarlock {

// One tablet's open-addressed map from a key's 32-bit tag to row numbers. Keys are kept only in
// the rows, so a match is a candidate that the caller confirms. A tag also gives a slot's home, so
// growing touches no row. It owns its slots. Const methods may run together; the others need it
// alone.
class RowIndex {
 public:
  struct Slot {
    uint32_t tag = 0;
    uint32_t row = 0;  // 0 in an empty slot.
  };

  // Tablets of different first sizes do not all grow in the same step. It takes no memory before
  // its first row, as a model may have thousands of tiny tables. It keeps its bytes counted in
  // `total_bytes`, which other indexes may share, and which must outlive it.
  RowIndex(size_t slots, std::atomic<int64_t>* total_bytes)
      : slots_(&no_slots, 1), first_slots_(slots), total_bytes_(total_bytes) {}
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
    if (!Holds(slots_.size(), ++rows_)) Fit(rows_);
    Place({tag, row});
  }

  void Renumber(const Slot* slot, uint32_t row) { Own(slot).row = row; }

  void Erase(const Slot* gap);

  // Makes room for `rows`, and gives back what is far beyond them. Call it before many inserts, and
  // after many erases, that come in the order of an index: resizing halfway through those would
  // crowd one end, and take quadratic time.
  void Fit(size_t rows);

  size_t rows() const { return rows_; }
  std::span<const Slot> slots() const { return slots_; }

 private:
  static constexpr int kWindow = 4;
  // Ends every search of an index that has no memory. It holds no row, so nothing writes to it.
  static Slot no_slots;

  Slot& Own(const Slot* slot) { return slots_[slot - slots_.data()]; }

  void Place(Slot entry) {
    const Slot* slot = Seek(Home(entry.tag), entry.tag);
    while (slot->row != 0) slot = Seek(After(slot), entry.tag);
    Own(slot) = entry;
  }

  static bool Holds(size_t slots, size_t rows) { return rows * 4 <= slots * 3; }
  void Resize(size_t slots);

  std::span<Slot> slots_;
  size_t rows_ = 0;
  size_t first_slots_;
  std::atomic<int64_t>* total_bytes_;
  std::shared_ptr<void> memory_;
};

}  // namespace oarlock
