// The CUDA runtime, and the launches of the back end's own kernels.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "kernels/cuda/host_launch.h"
#include "kernels/cuda/sort.h"
#include "tests/gpu/emulator/stream.h"

namespace oarlock::emulator {
namespace {

struct Pool {
  int gpu = 0;
};

struct Event {
  int gpu = 0;
  Mark recorded;
};

constexpr const char* kNullRule = "an argument must not be null";
constexpr const char* kStreamRule = "the stream must be a living one, and not the null stream";
constexpr const char* kFreeRule = "the pointer must start a living allocation of this kind";
constexpr const char* kOverrunRule = "nothing may write past the end of an allocation";
constexpr const char* kEarlyFreeRule = "a free must follow its allocation in stream order";

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t Note(cudaError_t error) {
  if (error != cudaSuccess) last_error = error;
  return error;
}

cudaError_t Invalid() { return Note(cudaErrorInvalidValue); }
cudaError_t BadHandle() { return Note(cudaErrorInvalidResourceHandle); }

cudaError_t CheckGpu(int gpu) {
  if (controls().gpus == 0) return Note(cudaErrorNoDevice);
  OARLOCK_REQUIRE(gpu >= 0 && gpu < controls().gpus, Note(cudaErrorInvalidDevice),
                  "the device must exist");
  return cudaSuccess;
}

cudaError_t AllocateNow(void** pointer, size_t bytes, int gpu) {
  OARLOCK_PASS_ON(CheckGpu(CurrentGpu()));
  OARLOCK_REQUIRE(pointer, Invalid(), kNullRule);
  *pointer = nullptr;
  if (bytes == 0) return cudaSuccess;
  const auto allocation = Allocate(gpu, bytes);
  if (!allocation) return Note(cudaErrorMemoryAllocation);
  Activate(*allocation);
  *pointer = allocation->begin;
  return cudaSuccess;
}

std::shared_ptr<Allocation> Freeable(void* pointer, bool pinned) {
  const auto found = Holder(pointer, 0);
  const bool fits = found && found->begin == pointer && (found->gpu == kHost) == pinned;
  return fits && !found->given_up && !found->registered ? found : nullptr;
}

void FinishFree(Allocation& allocation, int gpu, const char* call) {
  if (!allocation.usable) {
    Fault(gpu, kEarlyFreeRule, call);
  } else if (!Release(allocation)) {
    Fault(gpu, kOverrunRule, call);
  }
}

cudaError_t FreeNow(void* pointer, bool pinned, Call& call) {
  if (pointer == nullptr) return cudaSuccess;
  const auto allocation = Freeable(pointer, pinned);
  OARLOCK_REQUIRE(allocation, Invalid(), kFreeRule);
  GiveUp(*allocation);
  if (!allocation->pooled) {  // For a pool's memory, cudaFree is documented not to wait.
    ++controls().host_waits;
    Drain(allocation->gpu, call);
  }
  const int gpu = pinned ? CurrentGpu() : allocation->gpu;
  FinishFree(*allocation, gpu, Call::Name());
  return Note(StickyError(gpu));
}

}  // namespace

// C linkage makes these the functions that the header declares outside the namespace.
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  const Call call;
  OARLOCK_REQUIRE(count, Invalid(), kNullRule);
  *count = controls().gpus;
  return CheckGpu(0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  const Call call;
  OARLOCK_PASS_ON(CheckGpu(gpu));
  OARLOCK_REQUIRE(properties, Invalid(), kNullRule);
  *properties = {.name = "Emulated GPU"};
  std::memset(properties->uuid.bytes, 0xE0 + gpu, sizeof(properties->uuid.bytes));
  properties->major = 9;
  properties->memoryPoolsSupported = 1;
  properties->totalGlobalMem = controls().memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  const Call call;
  OARLOCK_PASS_ON(CheckGpu(gpu));
  BindGpu(gpu);
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  const Call call;
  OARLOCK_REQUIRE(gpu, Invalid(), kNullRule);
  *gpu = BoundGpu() == kHost ? 0 : BoundGpu();
  return CheckGpu(0);
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorInvalidValue:
      return "invalid argument";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    case cudaErrorNotReady:
      return "device not ready";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    default:
      return "unrecognized error code";
  }
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Call call;
  OARLOCK_PASS_ON(CheckGpu(CurrentGpu()));
  OARLOCK_REQUIRE(free && total, Invalid(), kNullRule);
  *free = FreeBytes(CurrentGpu());
  *total = controls().memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  const Call call;
  return AllocateNow(pointer, bytes, CurrentGpu());
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  const Call call;
  constexpr unsigned kKnown =
      cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined;
  OARLOCK_REQUIRE((flags & ~kKnown) == 0, Invalid(), "the flags must be known");
  return AllocateNow(pointer, bytes, kHost);
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags) {
  const Call call;
  OARLOCK_PASS_ON(CheckGpu(CurrentGpu()));
  OARLOCK_REQUIRE(pointer && bytes > 0 && flags == cudaHostRegisterPortable, Invalid(),
                  "there must be memory, and only portable pinning is emulated");
  OARLOCK_REQUIRE(Register(pointer, bytes), Note(cudaErrorHostMemoryAlreadyRegistered),
                  "pinned ranges must not overlap");
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* pointer) {
  const Call call;
  const auto found = Holder(pointer, 0);
  OARLOCK_REQUIRE(found && found->registered && found->begin == pointer,
                  Note(cudaErrorHostMemoryNotRegistered), "the pointer must start a pinned range");
  Unregister(*found);
  return cudaSuccess;
}

// The first two GPUs have a link, and the others have none.
cudaError_t cudaDeviceCanAccessPeer(int* can, int gpu, int peer) {
  const Call call;
  OARLOCK_PASS_ON(CheckGpu(gpu));
  OARLOCK_PASS_ON(CheckGpu(peer));
  OARLOCK_REQUIRE(can, Invalid(), kNullRule);
  *can = gpu + peer == 1 ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  const Call call;
  OARLOCK_PASS_ON(CheckGpu(peer));
  OARLOCK_REQUIRE(flags == 0 && CurrentGpu() + peer == 1, Note(cudaErrorInvalidDevice),
                  "the flags must be 0, and the two GPUs must have a link");
  static std::array<bool, 2> enabled;
  return Note(std::exchange(enabled[peer], true) ? cudaErrorPeerAccessAlreadyEnabled : cudaSuccess);
}

cudaError_t cudaFree(void* pointer) {
  Call call;
  return FreeNow(pointer, false, call);
}

cudaError_t cudaFreeHost(void* pointer) {
  Call call;
  return FreeNow(pointer, true, call);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  const Call call;
  OARLOCK_REQUIRE(pool && properties, Invalid(), kNullRule);
  OARLOCK_REQUIRE(properties->allocType == cudaMemAllocationTypePinned &&
                      properties->location.type == cudaMemLocationTypeDevice,
                  Invalid(), "a pool must be of the pinned type, and located on a device");
  OARLOCK_REQUIRE(
      !properties->win32SecurityAttributes && std::ranges::max(properties->reserved) == 0,
      Invalid(), "unused properties must be zero");
  OARLOCK_PASS_ON(CheckGpu(properties->location.id));
  Create(pool, Pool{properties->location.id});
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  const Call call;
  OARLOCK_REQUIRE(Find<Pool>(pool) && value, Invalid(), "the pool and the value must exist");
  OARLOCK_REQUIRE(attribute >= cudaMemPoolReuseFollowEventDependencies &&
                      attribute <= cudaMemPoolAttrReleaseThreshold,
                  Invalid(), "only the reuse policies and the release threshold are emulated");
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  const Call call;
  OARLOCK_REQUIRE(Destroy<Pool>(pool), Invalid(), "the pool must exist");
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t handle) {
  const Call call;
  const auto stream = FindStream(handle);
  OARLOCK_REQUIRE(stream, BadHandle(), kStreamRule);
  OARLOCK_REQUIRE(pointer && Find<Pool>(pool), Invalid(), "the pool and the result must exist");
  *pointer = nullptr;
  if (bytes == 0) return cudaSuccess;
  const auto allocation = Allocate(Find<Pool>(pool)->gpu, bytes);
  if (!allocation) return Note(cudaErrorMemoryAllocation);
  allocation->pooled = true;
  stream->queue.push_back({.body = [=] { Activate(*allocation); }, .survives_fault = true});
  *pointer = allocation->begin;
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t handle) {
  const Call call;
  const auto stream = FindStream(handle);
  OARLOCK_REQUIRE(stream, BadHandle(), kStreamRule);
  if (pointer == nullptr) return cudaSuccess;
  const auto allocation = Freeable(pointer, false);
  OARLOCK_REQUIRE(allocation, Invalid(), kFreeRule);
  GiveUp(*allocation);
  const auto finish = [allocation, gpu = stream->gpu] {
    FinishFree(*allocation, gpu, "cudaFreeAsync");
  };
  stream->queue.push_back({.body = finish, .survives_fault = true});
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  const Call call;
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = -5;
  return CheckGpu(CurrentGpu());
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned flags, int /*priority*/) {
  const Call call;
  OARLOCK_PASS_ON(CheckGpu(CurrentGpu()));
  OARLOCK_REQUIRE(handle, Invalid(), kNullRule);
  OARLOCK_REQUIRE(flags <= cudaStreamNonBlocking, Invalid(), "the flags must be known");
  *handle = reinterpret_cast<cudaStream_t>(CreateStream());
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  const Call call;
  const auto stream = FindStream(handle);
  OARLOCK_REQUIRE(stream, BadHandle(), kStreamRule);
  DestroyStream(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  Call call;
  const auto stream = FindStream(handle);
  OARLOCK_REQUIRE(stream, BadHandle(), kStreamRule);
  ++controls().host_waits;
  Reach(End(stream), call);
  return Note(StickyError(stream->gpu));
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  const Call call;
  const auto stream = FindStream(handle);
  OARLOCK_REQUIRE(stream, BadHandle(), kStreamRule);
  const bool reached = TryToReach(End(stream));
  OARLOCK_PASS_ON(Note(StickyError(stream->gpu)));
  return reached ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned flags) {
  const Call call;
  const auto stream = FindStream(handle);
  OARLOCK_REQUIRE(stream, BadHandle(), kStreamRule);
  OARLOCK_REQUIRE(Find<Event>(event), BadHandle(), "the event must exist");
  OARLOCK_REQUIRE(flags == cudaEventWaitDefault, Invalid(), "flags are only for stream capture");
  if (controls().stream_waits++ == controls().dropped_stream_wait) return cudaSuccess;
  stream->queue.push_back({.after = Find<Event>(event)->recorded});
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const Call call;
  OARLOCK_PASS_ON(CheckGpu(CurrentGpu()));
  OARLOCK_REQUIRE(flags <= (cudaEventBlockingSync | cudaEventDisableTiming), Invalid(),
                  "only the flags for blocking and timing are emulated");
  OARLOCK_REQUIRE(Create(event, Event{CurrentGpu()}), Invalid(), kNullRule);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event_handle, cudaStream_t handle) {
  const Call call;
  const auto stream = FindStream(handle);
  auto* event = Find<Event>(event_handle);
  OARLOCK_REQUIRE(stream, BadHandle(), kStreamRule);
  OARLOCK_REQUIRE(event, BadHandle(), "the event must exist");
  OARLOCK_REQUIRE(stream->gpu == CurrentGpu() && event->gpu == CurrentGpu(), BadHandle(),
                  "the event and the stream must be of the current device");
  event->recorded = End(stream);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Call call;
  OARLOCK_REQUIRE(Destroy<Event>(event), BadHandle(), "the event must exist");
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t handle) {
  const Call call;
  const auto stream = FindStream(handle);
  OARLOCK_REQUIRE(stream, BadHandle(), kStreamRule);
  OARLOCK_REQUIRE(kind == cudaMemcpyDefault, Invalid(), "only cudaMemcpyDefault is emulated");
  if (bytes == 0) return cudaSuccess;
  Work work{.body = [=] { std::memcpy(to, from, bytes); }};
  if (!Bind({{to, bytes, true}, {from, bytes}}, kHost, work)) return Invalid();
  const auto is_in_foreign_pool = [&](auto& used) {
    return used->pooled && used->gpu != stream->gpu;
  };
  OARLOCK_REQUIRE(std::ranges::none_of(work.uses, is_in_foreign_pool), Invalid(),
                  "only its own GPU may use a pool's memory");
  if (work.uses[0]->gpu == kHost) controls().downloaded_bytes += static_cast<int64_t>(bytes);
  if (work.uses[1]->gpu == kHost) controls().uploaded_bytes += static_cast<int64_t>(bytes);
  stream->queue.push_back(std::move(work));
  return cudaSuccess;
}

}  // extern "C"
}  // namespace oarlock::emulator

namespace oarlock::cuda {

cudaError_t LaunchOnHost(cudaStream_t stream, int64_t count, std::function<void(int64_t)> body) {
  const emulator::Call call;
  OARLOCK_REQUIRE(count > 0, emulator::Note(cudaErrorInvalidConfiguration),
                  "a grid must not be empty");
  // Neither ascending nor descending, so a kernel that relies on either order fails.
  auto kernel = [count, body = std::move(body)] {
    for (int64_t index = count - 1; index >= 0; index -= 2) body(index);
    for (int64_t index = count % 2; index < count; index += 2) body(index);
  };
  if (emulator::controls().launches++ == emulator::controls().dropped_launch) return cudaSuccess;
  return emulator::Launch(stream, {}, std::move(kernel)) ? cudaSuccess : emulator::BadHandle();
}

cudaError_t SortPairs(void* space, size_t& space_bytes, const uint32_t* keys, uint32_t* sorted_keys,
                      const uint32_t* values, uint32_t* sorted_values, int count, int bits,
                      cudaStream_t stream) {
  const emulator::Call call;
  OARLOCK_REQUIRE(count >= 0 && bits >= 0 && bits <= 32, emulator::Invalid(),
                  "the count must not be negative, and the bits must fit in a key");
  const size_t bytes = count * sizeof(uint32_t);
  const size_t needed = 2 * bytes + 255;
  if (space == nullptr) {
    space_bytes = needed;
    return cudaSuccess;
  }
  OARLOCK_REQUIRE(space_bytes >= needed, emulator::Invalid(), "the space must be large enough");
  const auto sort = [=] {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    const uint64_t mask = (uint64_t{1} << bits) - 1;
    std::ranges::sort(order, {}, [&](int index) { return std::pair(keys[index] & mask, index); });
    for (int index = 0; index < count; ++index) {
      sorted_keys[index] = keys[order[index]];
      sorted_values[index] = values[order[index]];
    }
    emulator::Poison(space, needed);
  };
  const std::vector<emulator::Operand> operands = {{space, space_bytes, true},
                                                   {keys, bytes},
                                                   {values, bytes},
                                                   {sorted_keys, bytes, true},
                                                   {sorted_values, bytes, true}};
  return emulator::Launch(stream, operands, sort) ? cudaSuccess : emulator::Invalid();
}

}  // namespace oarlock::cuda
