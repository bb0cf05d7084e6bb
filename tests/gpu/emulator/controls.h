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
  bool offer_epilogues = true;   // Whether cuBLASLt finds algorithms that fuse a bias.
  bool offer_products = true;    // Whether it finds any. It never does for a dimension of 1.
  bool run_products = true;      // Whether it then runs them, or says that they are not supported.
  bool break_heuristic = false;  // Whether its search ends in an internal error.
  bool run_convolutions = true;  // Whether cuDNN runs any of the algorithms that it lists.
  // A planted bug: the call of cudaStreamWaitEvent with this number in `stream_waits` does nothing.
  int64_t dropped_stream_wait = -1;
  int64_t dropped_launch = -1;  // Likewise, by its number in `launches`.
  // OARLOCK_EMULATED_PRODUCT_ERROR. A planted bug: cuBLASLt's products are too large by this much.
  uint64_t product_error_percent = 0;

  // These act as a frozen process of this host does, and may change at any time. It holds up the
  // end of NCCL's abort, a split, or the connecting of transports.
  std::atomic<bool> stall_aborts = false;
  std::atomic<bool> stall_splits = false;
  std::atomic<bool> stall_transports = false;

  // Bit n is set whenever a thread takes GPU n's context, which costs memory on a real card.
  std::atomic<unsigned> gpus_with_context = 0;

  // Counts of calls.
  std::atomic<int64_t> stream_waits = 0;
  std::atomic<int64_t> host_waits = 0;      // Calls that block the host until queued work is done.
  std::atomic<int64_t> allocations = 0;     // Of device or pinned memory.
  std::atomic<int64_t> uploaded_bytes = 0;  // From the host to a GPU.
  std::atomic<int64_t> downloaded_bytes = 0;
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> fused_products = 0;  // Matrix products with a bias in their epilogue.
  std::atomic<int64_t> tensor_op_convolutions = 0;
  std::atomic<int64_t> all_reduces = 0;
  std::atomic<int64_t> nccl_threads = 0;     // One for each group on non-blocking communicators.
  std::atomic<int64_t> nccl_transports = 0;  // Ranks that have connected theirs.
  // `launches` when the first all-reduce was queued after a test set this to -1.
  std::atomic<int64_t> launches_at_all_reduce = -1;
  // Allocations, streams, events, handles, descriptors and communicators not yet destroyed.
  std::atomic<int64_t> live_objects = 0;
};

}  // namespace oarlock::emulator

// Exported by the emulated module.
extern "C" __attribute__((visibility("default"))) oarlock::emulator::Controls* OarlockEmulator();
