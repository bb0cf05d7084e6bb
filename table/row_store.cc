#include "table/row_store.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/memory.h"

namespace oarlock {
namespace {

// A slab is at most this large. Only the pages that are written take memory, but `ulimit -v` counts
// all of it.
size_t MostSlabBytes() {
  static const size_t bytes = std::min(MappingLimitBytes() / 1024, int64_t{128} << 20);
  return bytes;
}

}  // namespace

RowStore::RowStore(size_t record_bytes)
    : record_bytes_(record_bytes),
      slab_bits_(
          std::countr_zero(std::bit_floor(std::max<size_t>(MostSlabBytes() / record_bytes, 1)))) {}

RowStore::~RowStore() {
  for (char* slab : slabs_) munmap(slab, slab_bytes());
}

StatusOr<uint32_t> RowStore::Extend(size_t count) {
  if (next_ + count > UINT32_MAX) {
    return Error(StatusCode::kResourceExhausted,
                 "a pserver holds at most 4 billion rows of a table; resume with more pservers");
  }
  while (count > 0 && next_ + count > slabs_.size() << slab_bits_) {
    void* slab =
        mmap(nullptr, slab_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab == MAP_FAILED) {
      return Error(StatusCode::kResourceExhausted, "out of memory at ", Count(size(), "table row"),
                   ": ", DescribeTightestLimit(), ". Resume with more memory or more pservers");
    }
    // Rows are read at random, so with small pages nearly every one misses the TLB. But a model
    // may have thousands of tiny tables, so each table starts with small pages.
    const size_t small_bytes = slabs_.empty() ? std::min(kHugePageBytes, slab_bytes()) : 0;
    madvise(static_cast<char*>(slab) + small_bytes, slab_bytes() - small_bytes, MADV_HUGEPAGE);
    slabs_.push_back(static_cast<char*>(slab));
  }
  reached_ = std::max(reached_, next_ + count);
  return static_cast<uint32_t>(std::exchange(next_, next_ + count));
}

void RowStore::DropLast() {
  --next_;
  // A table that evicts rises and falls by a sixteenth.
  if ((reached_ - next_) * record_bytes_ < 2 * kHugePageBytes || reached_ - next_ < next_ / 8)
    return;
  reached_ = next_;
  size_t kept_bytes = (next_ & ((size_t{1} << slab_bits_) - 1)) * record_bytes_;
  kept_bytes += kHugePageBytes - kept_bytes % kHugePageBytes;
  for (size_t slab = next_ >> slab_bits_; slab < slabs_.size(); ++slab, kept_bytes = 0) {
    if (kept_bytes < slab_bytes())
      madvise(slabs_[slab] + kept_bytes, slab_bytes() - kept_bytes, MADV_DONTNEED);
  }
}

std::span<char> RowStore::Spare(size_t count) const {
  const size_t capacity = slabs_.size() << slab_bits_;
  if (next_ >= capacity) return {};
  return {(*this)[static_cast<uint32_t>(next_)], std::min(count, capacity - next_) * record_bytes_};
}

void Prefault(std::span<char> memory) {
  // A page at a time, as the call keeps other threads from mapping memory.
  const size_t page_bytes = getpagesize();
  for (size_t offset = 0; offset < memory.size(); offset += kHugePageBytes) {
    char* byte = &memory[offset];
    madvise(byte - reinterpret_cast<uintptr_t>(byte) % page_bytes, page_bytes, MADV_POPULATE_WRITE);
  }
}

}  // namespace oarlock
