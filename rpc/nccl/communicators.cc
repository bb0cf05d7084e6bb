#include "rpc/nccl/communicators.h"

#include <absl/functional/function_ref.h>

#include "kernels/cuda/device.h"

namespace oarlock::cuda {
namespace {

Status Check(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return OkStatus();
  // NCCL calls it an internal error when a peer on the same host dies while they connect.
  const bool of_link =
      result == ncclSystemError || result == ncclRemoteError || result == ncclInternalError;
  const char* detail = ncclGetLastError(nullptr);
  return Error(of_link ? StatusCode::kUnavailable : StatusCode::kInternal,
               "NCCL failed: ", ncclGetErrorString(result), "; ", detail != nullptr ? detail : "");
}

Status Select(int ordinal) { return cuda::Check(cudaSetDevice(ordinal), "selecting the GPU"); }

// Ends the group even after an error, as NCCL would otherwise stay inside it.
Status Grouped(absl::FunctionRef<Status()> calls) {
  OARLOCK_TRY(Check(ncclGroupStart()));
  Status status = calls();
  status.Update(Check(ncclGroupEnd()));
  return status;
}

Status Sum(void* values, size_t count, ncclComm_t communicator, cudaStream_t stream) {
  return Check(ncclAllReduce(values, values, count, ncclFloat32, ncclSum, communicator, stream));
}

}  // namespace

Communicators::Communicators(std::span<const int> ordinals) {
  for (const int ordinal : ordinals) ranks_.push_back({.ordinal = ordinal});
}

Communicators::~Communicators() {
  for (const Rank& rank : ranks_) {
    if (rank.stream == nullptr) continue;
    Select(rank.ordinal).IgnoreError();
    cuda::Check(cudaFree(rank.value), "").IgnoreError();
    cuda::Check(cudaStreamDestroy(rank.stream), "").IgnoreError();
  }
}

StatusOr<ncclUniqueId> Communicators::NewId() {
  ncclUniqueId id{};
  OARLOCK_TRY(Check(ncclGetUniqueId(&id)));
  return id;
}

Status Communicators::Join(const ncclUniqueId& id, int first_rank, int all_ranks) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return Grouped([&]() -> Status {
    for (Rank& rank : ranks_) {
      rank.index = first_rank++;
      OARLOCK_TRY(Select(rank.ordinal));
      OARLOCK_TRY(Check(ncclCommInitRankConfig(&rank.meeting, all_ranks, id, rank.index, &config)));
    }
    return OkStatus();
  });
}

Status Communicators::Split() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 1;
  return Grouped([&]() -> Status {
    for (Rank& rank : ranks_) {
      OARLOCK_TRY(
          Check(ncclCommSplit(rank.meeting, /*color=*/0, rank.index, &rank.summing, &config)));
    }
    return OkStatus();
  });
}

// NCCL connects all channels of an algorithm at once, so one value is enough.
Status Communicators::WarmUp() {
  summing_ = true;
  for (Rank& rank : ranks_) {
    OARLOCK_TRY(Select(rank.ordinal));
    OARLOCK_TRY(cuda::Check(cudaStreamCreateWithPriority(&rank.stream, cudaStreamNonBlocking, 0),
                            "making a stream"));
    OARLOCK_TRY(cuda::Check(cudaMalloc(&rank.value, Device::kAlignment), "an allocation"));
  }
  return Grouped([&]() -> Status {
    for (const Rank& rank : ranks_) {
      OARLOCK_TRY(Sum(rank.value, 1, rank.summing, rank.stream));
    }
    return OkStatus();
  });
}

Status Communicators::AwaitWarmUp() const {
  for (const Rank& rank : ranks_) {
    OARLOCK_TRY(Select(rank.ordinal));
    OARLOCK_TRY(cuda::Check(cudaStreamSynchronize(rank.stream), "the first all-reduce"));
  }
  return OkStatus();
}

Status Communicators::AllReduce(std::span<const Summand> ranks, std::span<const Range> stretches) {
  OARLOCK_CHECK(ranks.size() == ranks_.size());
  // A blocking group selects the thread's GPU again at its end, and so GPU 0 if it has none.
  OARLOCK_TRY(Select(ranks_[0].ordinal));
  return Grouped([&]() -> Status {
    for (const Range stretch : stretches) {
      for (size_t i = 0; i < ranks.size(); ++i) {
        OARLOCK_TRY(Sum(ranks[i].values.data() + stretch.begin, stretch.size(), ranks_[i].summing,
                        static_cast<CudaStream*>(ranks[i].stream)->get()));
      }
    }
    return OkStatus();
  });
}

// NCCL_COMM_BLOCKING overrides the modes, so even the communicators that sum can be busy.
StatusOr<bool> Communicators::IsBusy() const {
  bool busy = false;
  for (const Rank& rank : ranks_) {
    ncclComm_t communicator = summing_ ? rank.summing : rank.meeting;
    if (communicator == nullptr) continue;
    ncclResult_t state = ncclSuccess;
    OARLOCK_TRY(Check(ncclCommGetAsyncError(communicator, &state)));
    OARLOCK_TRY(Check(state));
    busy |= state == ncclInProgress;
  }
  return busy;
}

// Destroying a communicator would wait for all its peers, on every host.
void Communicators::Abort() {
  Select(ranks_[0].ordinal).IgnoreError();  // As in AllReduce.
  Grouped([&] {
    // Aborting the old communicators ends a split, which then hands over its unfinished results.
    for (const auto member : {&Rank::meeting, &Rank::summing}) {
      for (Rank& rank : ranks_) {
        if (rank.*member != nullptr) ncclCommAbort(std::exchange(rank.*member, nullptr));
      }
    }
    return OkStatus();
  }).IgnoreError();
}

}  // namespace oarlock::cuda
