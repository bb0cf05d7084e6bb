#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace oarlock {

// Numbers the distinct keys of one step in the order in which they first come. It keeps its memory
// from step to step. Not thread-safe.
class KeySet {
 public:
  // Forgets all keys, and makes room for numbering `most` keys, repeats included.
  void Reset(size_t most) {
    const size_t slots = std::bit_ceil(2 * most + 2);
    shift_ = 64 - std::countr_zero(slots);
    slots_.assign(slots, 0);
    if (keys_.size() < most + 1) keys_.resize(most + 1);
    size_ = 0;
  }

  // Replaces each key with its number. A new key's number is the size() before it came.
  void Number(std::span<uint64_t> keys);

  // The key's number, or UINT32_MAX if it was not added.
  uint32_t Find(uint64_t key) const {
    size_t at = Home(key, shift_);
    // Whether the key is there cannot be predicted, so only a collision branches.
    while ((slots_[at] != 0 ? 1 : 0) & (keys_[slots_[at]] != key ? 1 : 0))
      at = (at + 1) & (slots_.size() - 1);
    return slots_[at] - 1;
  }

  uint32_t size() const { return size_; }
  std::span<const uint64_t> keys() const { return {keys_.data() + 1, size_}; }

 private:
  static size_t Home(uint64_t key, int shift) {
    return ((key ^ (key >> 32)) * 0x9E3779B97F4A7C15) >> shift;
  }

  // It takes copies of the members, so that a loop can keep them in registers.
  static uint32_t Insert(uint64_t key, size_t at, uint32_t* slots, size_t last_slot,
                         uint64_t* known, uint32_t& size) {
    // Whether a key is new cannot be predicted, so only a collision branches: an empty slot points
    // at known[0], which always matches.
    known[0] = known[size + 1] = key;
    while (known[slots[at]] != key) at = (at + 1) & last_slot;
    const uint32_t found = slots[at];
    const uint32_t is_new = found == 0 ? 1 : 0;
    size += is_new;
    return (slots[at] = found | (size & (0 - is_new))) - 1;
  }

  std::vector<uint32_t> slots_;  // Positions in keys_.
  std::vector<uint64_t> keys_;
  int shift_ = 0;
  uint32_t size_ = 0;
};

}  // namespace oarlock
