// Queues of work that run as late as they may, so that a missing wait shows. Use them only during
// a Call.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "tests/gpu/emulator/api.h"
#include "tests/gpu/emulator/memory.h"

namespace oarlock::emulator {

struct Stream;

// Reached once the stream has done this much work. With no stream, it is reached already.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
};

enum class Progress : uint8_t { kNone, kSome, kDone };

struct Work {
  Mark after;
  std::vector<std::shared_ptr<Allocation>> uses;
  std::function<void()> body;
  bool survives_fault = false;
  // In place of `body`, for work that waits on other ranks. It is called until it is done.
  std::function<Progress()> collective;
  const char* call = Call::Name();
};

struct Stream {
  int gpu = 0;
  bool destroyed = false;
  uint64_t done = 0;
  std::deque<Work> queue;
};

// The GPU whose context is bound to the calling thread, or kHost for none.
int& BoundGpu();
void BindGpu(int gpu);
// For a call that needs a context. A thread with none takes that of GPU 0.
int CurrentGpu();

Stream* CreateStream();
void DestroyStream(const std::shared_ptr<Stream>& stream);
// Null for the null stream too.
std::shared_ptr<Stream> FindStream(cudaStream_t handle);
inline Mark End(const std::shared_ptr<Stream>& stream) {
  return {stream, stream->done + stream->queue.size()};
}

// Runs work up to the mark. False if that needs a rank which has not come yet.
bool TryToReach(const Mark& mark);
void Reach(const Mark& mark, Call& call);
// With kHost, it waits for every GPU.
void Drain(int gpu, Call& call);

// After a fault, a GPU skips its kernels and copies, and every wait fails. So that a test can go
// on, the GPU recovers when its last stream is destroyed.
void Fault(int gpu, const char* rule, const char* call = Call::Name());
cudaError_t StickyError(int gpu);

// Memory that queued work will touch. One of no bytes is ignored.
struct Operand {
  const void* begin = nullptr;
  size_t bytes = 0;
  bool written = false;
  const void* in_place_of = nullptr;  // An operand that may start at the same address.
};

// Checks the operands, which must be pinned or on `gpu` (on any, for kHost), and notes them in
// `work`. False, after a complaint, if one is at fault.
bool Bind(const std::vector<Operand>& operands, int gpu, Work& work);

// Queues a kernel on a stream of the current GPU. False, after a complaint, if it cannot.
bool Launch(cudaStream_t handle, const std::vector<Operand>& operands, std::function<void()> body);

}  // namespace oarlock::emulator
