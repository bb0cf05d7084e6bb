// What a test can set and see in the emulated CUDA libraries.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace oarlock::emulator {

struct Controls {
  // Change these only while no stream exists. The first values come from the environment.
  int gpus = 2;                           // OARLOCK_EMULATED_GPUS, up to 8.
  size_t memory_bytes = size_t{1} << 30;  // OARLOCK_EMULATED_BYTES, of each GPU.
  // OARLOCK_EMULATED_SEED. With 0, a wait runs only the work that it depends on. With any other, it
  // also runs other streams' work, in an order drawn from the seed.
  uint64_t seed = 0;
  bool offer_epilogues = true;  // Whether cuBLASLt finds algorithms that fuse a bias.
  // A planted bug: the call of cudaStreamWaitEvent with this number in `stream_waits` does nothing.
  int64_t dropped_stream_wait = -1;

  // Counts of calls.
  std::atomic<int64_t> stream_waits = 0;
  std::atomic<int64_t> host_waits = 0;      // Calls that block the host until queued work is done.
  std::atomic<int64_t> allocations = 0;     // Of device or pinned memory.
  std::atomic<int64_t> uploaded_bytes = 0;  // From the host to a GPU.
  std::atomic<int64_t> downloaded_bytes = 0;
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> fused_products = 0;  // Matrix products with a bias in their epilogue.
  std::atomic<int64_t> all_reduces = 0;
  // `launches` when the first all-reduce was queued after a test set this to -1.
  std::atomic<int64_t> launches_at_all_reduce = -1;
  // Allocations, streams, events, handles, descriptors and communicators not yet destroyed.
  std::atomic<int64_t> live_objects = 0;
};

}  // namespace oarlock::emulator

// Exported by the emulated module.
extern "C" __attribute__((visibility("default"))) oarlock::emulator::Controls* OarlockEmulator();
