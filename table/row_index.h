#pragma once

#include <cstdint>
#include <span>
#include <vector>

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
  explicit RowIndex(size_t slots) : slots_(slots) {}

  const Slot* Home(uint32_t tag) const { return &slots_[(uint64_t{tag} * slots_.size()) >> 32]; }
  const Slot* After(const Slot* slot) const {
    return slot == &slots_.back() ? slots_.data() : slot + 1;
  }
  // The first slot from `slot` on that is empty or has `tag`.
  const Slot* Seek(const Slot* slot, uint32_t tag) const {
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
  Slot& Own(const Slot* slot) { return slots_[slot - slots_.data()]; }

  void Place(Slot entry) {
    const Slot* slot = Home(entry.tag);
    while (slot->row != 0) slot = After(slot);
    Own(slot) = entry;
  }

  void Resize(size_t slots) {
    std::vector<Slot> old(slots);
    old.swap(slots_);
    size_t used = 0;
    for (const Slot entry : old) {  // With no branch, as this one cannot be predicted.
      old[used] = entry;
      used += entry.row != 0 ? 1 : 0;
    }
    for (const Slot entry : std::span(old).first(used)) Place(entry);
  }

  std::vector<Slot> slots_;
  size_t rows_ = 0;
};

}  // namespace oarlock
