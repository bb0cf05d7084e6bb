#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace oarlock {

// Numbers the distinct keys of one step in the order in which they first come. It keeps its memory
// from step to step.
class KeySet {
 public:
  // Forgets all keys, and makes room for `most` calls of Add.
  void Reset(size_t most) {
    const size_t slots = std::bit_ceil(2 * most + 2);
    shift_ = 64 - std::countr_zero(slots);
    slots_.assign(slots, 0);
    if (keys_.size() < most + 1) keys_.resize(most + 1);
    size_ = 0;
  }

  // The key's number, which is the old size() if the key is new.
  uint32_t Add(uint64_t key) {
    // Whether a key is new cannot be predicted, so only a collision branches: an empty slot points
    // at keys_[0], which always matches.
    keys_[0] = key;
    size_t at = ((key ^ (key >> 32)) * 0x9E3779B97F4A7C15) >> shift_;
    while (keys_[slots_[at]] != key) at = (at + 1) & (slots_.size() - 1);
    const uint32_t found = slots_[at];
    const uint32_t is_new = found == 0 ? 1 : 0;
    size_ += is_new;
    const uint32_t entry = found | (size_ & (0 - is_new));
    slots_[at] = entry;
    keys_[entry] = key;
    return entry - 1;
  }

  uint32_t size() const { return size_; }
  std::span<const uint64_t> keys() const { return {keys_.data() + 1, size_}; }

 private:
  std::vector<uint32_t> slots_;  // Positions in keys_.
  std::vector<uint64_t> keys_;
  int shift_ = 0;
  uint32_t size_ = 0;
};

}  // namespace oarlock
