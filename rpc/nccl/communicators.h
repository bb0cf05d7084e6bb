// What this relies on, from nccl.h, NCCL's user guide and its source:
// - Only a non-blocking communicator can be aborted while it waits for its peers to join. But each
//   group of calls on one starts a thread, which the caller must wait for.
// - A blocking communicator queues its kernels from the caller's thread. It waits for its peers
//   only while it connects the transports. With NCCL_RUNTIME_CONNECT=0 it does that when it is
//   made, and otherwise in its first all-reduce.
// - A split takes its mode from the old communicator, and can give the new one the other mode.
// - One thread that drives several GPUs must group their calls, or they wait for each other.
// So the ranks meet in non-blocking communicators, and sum in blocking ones split from those.
#pragma once

#include <nccl.h>

#include <span>
#include <vector>

#include "rpc/collective.h"

namespace oarlock::cuda {

// Owns NCCL's communicators for one trainer's GPUs. Call Join, Split and WarmUp once each, in that
// order, and then AllReduce. After each, ask IsBusy until it says no. After an error, only Abort
// may be called, and it must be called before the destructor in any case.
//
// Any thread may call it, but only one at a time.
class Communicators {
 public:
  explicit Communicators(std::span<const int> ordinals);
  Communicators(const Communicators&) = delete;
  Communicators& operator=(const Communicators&) = delete;
  ~Communicators();

  static StatusOr<ncclUniqueId> NewId();

  // These two do not wait for the peers.
  Status Join(const ncclUniqueId& id, int first_rank, int all_ranks);
  Status Split();
  // Queues a sum of no interest. If the transports are not connected yet, it waits for the peers.
  Status WarmUp();
  // Only queues the sums.
  Status AllReduce(std::span<const Summand> ranks, std::span<const Range> stretches);
  // Also reports what went wrong in NCCL's own threads.
  StatusOr<bool> IsBusy() const;
  // Lets the queued sums end at once, with values that are no sums. It may then wait for every
  // other process of this host to abort too, which a frozen one never does.
  void Abort();

  // Waits for the GPUs and makes no call of NCCL, so another thread may abort meanwhile.
  Status AwaitWarmUp() const;

 private:
  struct Rank {
    int ordinal = 0;
    int index = 0;
    ncclComm_t meeting = nullptr;
    ncclComm_t summing = nullptr;  // One of NCCL's threads writes it, during the split.
    // For the warm-up. They stay, as freeing memory would wait for the GPU.
    cudaStream_t stream = nullptr;
    void* value = nullptr;
  };

  std::vector<Rank> ranks_;
  bool summing_ = false;  // Whether the split is over.
};

}  // namespace oarlock::cuda
