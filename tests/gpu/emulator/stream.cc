#include "tests/gpu/emulator/stream.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/random.h"

namespace oarlock::emulator {
namespace {

struct Scheduler {
  // Oldest first, so that a seed repeats. A destroyed stream stays while it has work.
  std::vector<std::shared_ptr<Stream>> streams;
  std::array<bool, kMaxGpus> faulted = {};
  Random random{0};
  uint64_t moves = 0;
};

Scheduler& scheduler() {
  static auto* scheduler = new Scheduler;
  return *scheduler;
}

bool Reached(const Mark& mark) { return !mark.stream || mark.stream->done >= mark.position; }

// False if the first work of the stream cannot finish yet.
bool Step(Stream& stream) {
  if (stream.queue.empty() || !Reached(stream.queue.front().after)) return false;
  const Work& work = stream.queue.front();
  unsigned gpu_bits = GpuBit(stream.gpu);
  for (const auto& allocation : work.uses) {
    gpu_bits |= GpuBit(allocation->gpu);
    if (allocation->usable) continue;
    Fault(stream.gpu,
          "memory must be used after its allocation and before its free, in stream order",
          work.call);
  }
  if (work.collective) {
    OpenOnly(gpu_bits);
    const Progress progress = work.collective();
    if (progress == Progress::kSome) ++scheduler().moves;
    if (progress != Progress::kDone) return false;
  } else if (work.body && (work.survives_fault || !scheduler().faulted[stream.gpu])) {
    OpenOnly(gpu_bits);
    work.body();
  }
  stream.queue.pop_front();
  ++stream.done;
  ++scheduler().moves;
  return true;
}

// Lets some stream run ahead.
void Stir() {
  Random& random = scheduler().random;
  Stream& stream = *scheduler().streams[random.Below(scheduler().streams.size())];
  int steps = (1 << random.Below(7)) / 2;
  while (steps > 0 && Step(stream)) --steps;
}

bool Advance(const Mark& mark) {
  while (!Reached(mark)) {
    if (controls().seed != 0) Stir();
    if (Reached(mark)) break;
    const uint64_t done = mark.stream->done;
    const Mark after = mark.stream->queue.front().after;  // A copy, as Stir may run that work.
    if (!Advance(after)) return false;
    if (mark.stream->done == done && !Step(*mark.stream)) return false;
  }
  return true;
}

bool Overlap(const Operand& a, const Operand& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.begin);
  const auto second = reinterpret_cast<uintptr_t>(b.begin);
  return b.bytes > 0 && first < second + b.bytes && second < first + a.bytes;
}

}  // namespace

int& BoundGpu() {
  thread_local int gpu = kHost;
  return gpu;
}

void BindGpu(int gpu) {
  BoundGpu() = gpu;
  controls().gpus_with_context |= GpuBit(gpu);
}

int CurrentGpu() {
  if (BoundGpu() == kHost) BindGpu(0);
  return BoundGpu();
}

Stream* CreateStream() {
  auto& streams = scheduler().streams;
  std::erase_if(streams, [](const auto& old) { return old->destroyed && old->queue.empty(); });
  if (streams.empty()) scheduler().random = Random({controls().seed});
  ++controls().live_objects;
  return streams.emplace_back(std::make_shared<Stream>(Stream{.gpu = CurrentGpu()})).get();
}

void DestroyStream(const std::shared_ptr<Stream>& stream) {
  TryToReach(End(stream));
  stream->destroyed = true;
  --controls().live_objects;
  const auto in_use = [&](const auto& other) {
    return other->gpu == stream->gpu && !other->destroyed;
  };
  if (std::ranges::none_of(scheduler().streams, in_use)) scheduler().faulted[stream->gpu] = false;
}

std::shared_ptr<Stream> FindStream(cudaStream_t handle) {
  for (const auto& stream : scheduler().streams) {
    if (static_cast<void*>(stream.get()) == handle && !stream->destroyed) return stream;
  }
  return nullptr;
}

bool TryToReach(const Mark& mark) {
  while (!Advance(mark)) {
    // It waits for other ranks, whose GPUs would get to their collectives on their own.
    const uint64_t moves = scheduler().moves;
    for (const auto& stream : scheduler().streams) {
      const auto& queue = stream->queue;
      const auto next = std::ranges::find_if(queue, [](auto& work) { return !!work.collective; });
      if (next != queue.end()) Advance({stream, stream->done + (next - queue.begin()) + 1});
    }
    if (scheduler().moves == moves) return false;
  }
  return true;
}

void Reach(const Mark& mark, Call& call) {
  while (!TryToReach(mark)) call.Pause();
}

void Drain(int gpu, Call& call) {
  std::vector<Mark> ends;
  for (const auto& stream : scheduler().streams) {
    if (gpu == kHost || stream->gpu == gpu) ends.push_back(End(stream));
  }
  for (const Mark& end : ends) Reach(end, call);
}

void Fault(int gpu, const char* rule, const char* call) {
  if (!std::exchange(scheduler().faulted[gpu], true)) Complain(rule, call);
}

cudaError_t StickyError(int gpu) {
  return scheduler().faulted[gpu] ? cudaErrorIllegalAddress : cudaSuccess;
}

bool Bind(const std::vector<Operand>& operands, int gpu, Work& work) {
  for (const Operand& operand : operands) {
    if (operand.bytes == 0) continue;
    auto holder = Holder(operand.begin, operand.bytes);
    OARLOCK_REQUIRE(holder, false, "a range must lie in one allocation of device or pinned memory");
    OARLOCK_REQUIRE(gpu == kHost || holder->gpu == kHost || holder->gpu == gpu, false,
                    "an operand must not be on another GPU");
    for (const Operand& other : operands) {
      if (!operand.written || &other == &operand) continue;
      const bool in_place = other.begin == operand.begin && other.begin == operand.in_place_of;
      OARLOCK_REQUIRE(in_place || !Overlap(operand, other), false,
                      "an output must not overlap another operand");
    }
    // No event can order a free that is queued already after this work, even if it runs later.
    if (holder->given_up) holder = std::make_shared<Allocation>(Allocation{.gpu = holder->gpu});
    work.uses.push_back(std::move(holder));
  }
  return true;
}

bool Launch(cudaStream_t handle, const std::vector<Operand>& operands, std::function<void()> body) {
  const auto stream = FindStream(handle);
  OARLOCK_REQUIRE(stream, false, "the stream must be a living one, and not the null stream");
  OARLOCK_REQUIRE(stream->gpu == CurrentGpu(), false, "the stream must be of the current device");
  Work work{.body = std::move(body)};
  if (!Bind(operands, stream->gpu, work)) return false;
  stream->queue.push_back(std::move(work));
  return true;
}

}  // namespace oarlock::emulator
