#include "tests/gpu/emulator/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>

#include "tests/gpu/emulator/api.h"

namespace oarlock::emulator {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kGuardBytes = 256;
constexpr size_t kRegionBytes = size_t{32} << 30;
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr char kPoison = -1;

struct Region {
  char* begin = nullptr;
  size_t carved_bytes = 0;
  size_t used_bytes = 0;
  std::map<size_t, std::deque<char*>> spare_blocks;  // By size, the longest unused first.
};

struct Memory {
  std::array<Region, kMaxGpus> regions;
  std::map<const char*, std::shared_ptr<Allocation>, std::greater<>> allocations;
  unsigned open_bits = 0;
};

Memory& memory() {
  static auto* memory = new Memory;
  return *memory;
}

void Retry(bool done) {
  if (done) return;
  std::perror("emulated GPU: cannot map device memory");
  std::abort();
}

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
size_t BlockBytes(size_t bytes) { return std::bit_ceil(bytes + kGuardBytes); }

char* TakeBlock(int gpu, size_t bytes) {
  Region& region = memory().regions[gpu];
  if (auto& spare = region.spare_blocks[BlockBytes(bytes)]; !spare.empty()) {
    char* block = spare.front();
    spare.pop_front();
    return block;
  }
  if (region.carved_bytes + BlockBytes(bytes) > kRegionBytes) return nullptr;
  if (region.begin == nullptr) {
    void* mapped = mmap(nullptr, kRegionBytes + kHugePageBytes, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    Retry(mapped != MAP_FAILED);
    const auto address = reinterpret_cast<uintptr_t>(mapped);
    region.begin = static_cast<char*>(mapped) + (RoundUp(address, kHugePageBytes) - address);
    madvise(region.begin, kRegionBytes, MADV_HUGEPAGE);  // mprotect's cost is by the page.
  }
  OpenOnly(0);  // The range to open is about to grow.
  char* block = region.begin + region.carved_bytes;
  region.carved_bytes += BlockBytes(bytes);
  OpenOnly(GpuBit(gpu));
  Poison(block, bytes);  // For a kernel that runs ahead of the allocation.
  return block;
}

}  // namespace

std::shared_ptr<Allocation> Allocate(int gpu, size_t bytes) {
  if (bytes > (gpu == kHost ? kRegionBytes : FreeBytes(gpu))) return nullptr;
  void* begin = gpu == kHost
                    ? std::aligned_alloc(kAlignment, RoundUp(bytes + kGuardBytes, kAlignment))
                    : TakeBlock(gpu, bytes);
  if (begin == nullptr) return nullptr;
  if (gpu != kHost) memory().regions[gpu].used_bytes += bytes;
  ++controls().allocations;
  ++controls().live_objects;
  auto allocation = std::make_shared<Allocation>(Allocation{static_cast<char*>(begin), bytes, gpu});
  memory().allocations[allocation->begin] = allocation;
  return allocation;
}

bool Register(void* begin, size_t bytes) {
  char* const first = static_cast<char*>(begin);
  auto& allocations = memory().allocations;
  const auto last = allocations.lower_bound(first + bytes - 1);
  if (last != allocations.end() && last->first + last->second->bytes > first) return false;
  allocations[first] = std::make_shared<Allocation>(
      Allocation{.begin = first, .bytes = bytes, .registered = true, .usable = true});
  ++controls().allocations;
  ++controls().live_objects;
  return true;
}

void Unregister(Allocation& allocation) {
  GiveUp(allocation);
  allocation.usable = false;
  memory().allocations.erase(allocation.begin);
}

void Activate(Allocation& allocation) {
  OpenOnly(GpuBit(allocation.gpu));
  Poison(allocation.begin, allocation.bytes + kGuardBytes);
  allocation.usable = true;
}

void GiveUp(Allocation& allocation) {
  if (allocation.gpu != kHost) memory().regions[allocation.gpu].used_bytes -= allocation.bytes;
  allocation.given_up = true;
  --controls().live_objects;
}

bool Release(Allocation& allocation) {
  OpenOnly(GpuBit(allocation.gpu));
  const char* guard = allocation.begin + allocation.bytes;
  const bool intact = std::count(guard, guard + kGuardBytes, kPoison) == kGuardBytes;
  Poison(allocation.begin, allocation.bytes);
  allocation.usable = false;
  if (allocation.gpu == kHost) {
    memory().allocations.erase(allocation.begin);
    std::free(allocation.begin);
  } else {
    Region& region = memory().regions[allocation.gpu];
    region.spare_blocks[BlockBytes(allocation.bytes)].push_back(allocation.begin);
  }
  return intact;
}

std::shared_ptr<Allocation> Holder(const void* begin, size_t bytes) {
  const auto below = memory().allocations.lower_bound(static_cast<const char*>(begin));
  if (below == memory().allocations.end()) return nullptr;
  const size_t offset =
      reinterpret_cast<uintptr_t>(begin) - reinterpret_cast<uintptr_t>(below->first);
  const size_t size = below->second->bytes;
  return offset <= size && bytes <= size - offset ? below->second : nullptr;
}

size_t FreeBytes(int gpu) {
  const size_t total = controls().memory_bytes;
  return total - std::min(total, memory().regions[gpu].used_bytes);
}

void OpenOnly(unsigned gpu_bits) {
  for (unsigned change = memory().open_bits ^ gpu_bits; change != 0; change &= change - 1) {
    const int gpu = std::countr_zero(change);
    const Region& region = memory().regions[gpu];
    if (region.begin == nullptr) continue;
    const int access = (gpu_bits & GpuBit(gpu)) != 0 ? PROT_READ | PROT_WRITE : PROT_NONE;
    Retry(mprotect(region.begin, RoundUp(region.carved_bytes, kHugePageBytes), access) == 0);
  }
  memory().open_bits = gpu_bits;
}

void Poison(void* begin, size_t bytes) {
  if (bytes > 0) std::memset(begin, kPoison, bytes);
}

}  // namespace oarlock::emulator
