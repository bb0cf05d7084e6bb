// Device memory, which the host cannot touch, and pinned memory. Use it only during a Call.
#pragma once

#include <cstddef>
#include <memory>

namespace oarlock::emulator {

inline constexpr int kMaxGpus = 8;
inline constexpr int kHost = -1;  // In place of a GPU, for pinned memory.

struct Allocation {
  char* begin = nullptr;
  size_t bytes = 0;
  int gpu = kHost;
  bool pooled = false;
  bool registered = false;  // The caller's own memory, which it has pinned.
  bool given_up = false;    // The host has asked to free it.
  bool usable = false;      // Between its allocation and its free, in the order that work runs.
};

// Null when the GPU is full.
std::shared_ptr<Allocation> Allocate(int gpu, size_t bytes);
// Pins the caller's memory. False if some of it is pinned already.
bool Register(void* begin, size_t bytes);
// Work that is still queued on that memory then faults.
void Unregister(Allocation& allocation);
// Makes it usable, and fills it with NaNs.
void Activate(Allocation& allocation);
// Stops counting it as used, as a pool may promise it to later work before the free has run.
void GiveUp(Allocation& allocation);
// Lets its addresses be used again. False if something wrote past its end.
bool Release(Allocation& allocation);

// The latest allocation that held the whole range, if any. It may have been freed.
std::shared_ptr<Allocation> Holder(const void* begin, size_t bytes);
size_t FreeBytes(int gpu);

inline unsigned GpuBit(int gpu) { return gpu == kHost ? 0 : 1U << gpu; }
// Makes the memory of just these GPUs accessible.
void OpenOnly(unsigned gpu_bits);

// Every float and bfloat16 there becomes a NaN, and every integer -1.
void Poison(void* begin, size_t bytes);

}  // namespace oarlock::emulator
