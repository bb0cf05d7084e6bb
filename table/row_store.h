#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/status.h"

namespace oarlock {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// Numbered records of one size, in slabs that never move. Number 0 is never given out. It owns the
// slabs. Const methods may run together; the others need it alone.
class RowStore {
 public:
  explicit RowStore(size_t record_bytes);
  RowStore(const RowStore&) = delete;
  RowStore& operator=(const RowStore&) = delete;
  ~RowStore();

  // Adds `count` records, and returns the number of the first.
  StatusOr<uint32_t> Extend(size_t count);
  // Once many have gone, their memory goes back to the system.
  void DropLast();

  // It lasts until the next Extend.
  struct View {
    char* operator[](uint32_t row) const {
      return slabs[row >> slab_bits] + (row & ((uint32_t{1} << slab_bits) - 1)) * record_bytes;
    }
    char* const* slabs;
    size_t record_bytes;
    int slab_bits;
  };
  View view() const { return {slabs_.data(), record_bytes_, slab_bits_}; }
  char* operator[](uint32_t row) const { return view()[row]; }
  // The memory that the next `count` records will take, as far as it is in the last slab.
  std::span<char> Spare(size_t count) const;
  size_t size() const { return next_ - 1; }
  size_t record_bytes() const { return record_bytes_; }

 private:
  size_t slab_bytes() const { return record_bytes_ << slab_bits_; }

  size_t record_bytes_;
  int slab_bits_;
  size_t next_ = 1;
  size_t reached_ = 1;  // The highest next_ since memory was last given back.
  std::vector<char*> slabs_;
};

// Has the kernel back `memory` now. A fresh huge page takes milliseconds, above all in a virtual
// machine, and a whole job would wait for it. No byte changes, so any thread may call this, even on
// memory that has been given up since.
void Prefault(std::span<char> memory);

}  // namespace oarlock
