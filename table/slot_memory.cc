#include "table/slot_memory.h"

#include <sys/mman.h>

#include <mutex>
#include <utility>

#include "table/row_store.h"

namespace oarlock {
namespace {

// A table whose indexes are smaller than this fits the TLB anyway.
constexpr size_t kLeastBytes = 4096;
constexpr size_t kIndexesInChunk = 8;

class Chunk {
 public:
  // Only pages that are written take memory, so the room to align in costs none.
  explicit Chunk(size_t bytes) : mapped_bytes_(bytes + kHugePageBytes), left_(mapped_bytes_) {
    mapped_ = next_ =
        mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped_ == MAP_FAILED) throw std::bad_alloc();
    madvise(std::align(kHugePageBytes, bytes, next_, left_), bytes, MADV_HUGEPAGE);
    left_ = bytes;
  }
  Chunk(const Chunk&) = delete;
  Chunk& operator=(const Chunk&) = delete;
  ~Chunk() { munmap(mapped_, mapped_bytes_); }

  // Null if there is no room.
  void* Take(size_t bytes) {
    if (bytes > left_) return nullptr;
    left_ -= bytes;
    return std::exchange(next_, static_cast<char*>(next_) + bytes);
  }

 private:
  size_t mapped_bytes_;
  void* mapped_;
  void* next_;
  size_t left_;
};

}  // namespace

std::shared_ptr<void> AllocateSlots(size_t bytes) {
  if (bytes < kLeastBytes) return std::shared_ptr<char[]>(new char[bytes]());
  static std::mutex mutex;
  static std::weak_ptr<Chunk> latest;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Chunk> chunk = latest.lock();
  void* memory = chunk != nullptr ? chunk->Take(bytes) : nullptr;
  if (memory == nullptr) {
    const size_t pages = kIndexesInChunk * bytes / kHugePageBytes + 1;
    latest = chunk = std::make_shared<Chunk>(pages * kHugePageBytes);
    memory = chunk->Take(bytes);
  }
  return {chunk, memory};
}

}  // namespace oarlock
