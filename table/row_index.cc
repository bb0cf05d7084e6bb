#include "table/row_index.h"

#include <algorithm>
#include <utility>

#include "table/slot_memory.h"

namespace oarlock {

RowIndex::Slot RowIndex::no_slots;

// Later entries move up, so that no search for them ends at the gap.
void RowIndex::Erase(const Slot* gap) {
  const auto distance = [this](const Slot* from, const Slot* to) {
    return to >= from ? to - from : to - from + std::ssize(slots_);
  };
  for (const Slot* slot = After(gap); slot->row != 0; slot = After(slot)) {
    if (distance(Home(slot->tag), slot) < distance(gap, slot)) continue;
    Own(gap) = *slot;
    gap = slot;
  }
  Own(gap) = {};
  --rows_;
}

void RowIndex::Fit(size_t rows) {
  // Doubling moves each entry fewer times, and smaller steps leave less room unused.
  constexpr size_t kMostDoubled = 4096;
  if (rows == 0 && memory_ == nullptr) return;
  size_t slots = first_slots_;
  while (!Holds(slots, std::max(rows, rows_))) slots += slots < kMostDoubled ? slots : slots / 2;
  if (slots > slots_.size() || 2 * slots < slots_.size()) Resize(slots);
}

void RowIndex::Resize(size_t slots) {
  const std::shared_ptr<void> old_memory =
      std::exchange(memory_, AllocateSlots(slots * sizeof(Slot)));
  const std::span old = std::exchange(slots_, {static_cast<Slot*>(memory_.get()), slots});
  *total_bytes_ += static_cast<int64_t>(slots_.size_bytes());
  if (old_memory == nullptr) return;
  *total_bytes_ -= static_cast<int64_t>(old.size_bytes());
  size_t used = 0;
  for (const Slot entry : old) {  // With no branch, as this one cannot be predicted.
    old[used] = entry;
    used += entry.row != 0 ? 1 : 0;
  }
  for (const Slot entry : old.first(used)) Place(entry);
}

}  // namespace oarlock
