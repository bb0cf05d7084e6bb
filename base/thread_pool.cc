#include "base/thread_pool.h"

#include <sched.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <chrono>

#include "base/limits.h"

namespace oarlock {
namespace {

// Waits until `is_ready`, which `signal` must announce by a change. Waking a sleeper costs as much
// as a short loop, so this polls first, giving way to any other thread that wants the core. A
// profile knows it by its frame.
[[gnu::noinline]] void AwaitReady(const std::atomic<int>& signal,
                                  absl::FunctionRef<bool()> is_ready) {
  constexpr std::chrono::microseconds kPollTime(200);
  const auto deadline = std::chrono::steady_clock::now() + kPollTime;
  while (!is_ready() && std::chrono::steady_clock::now() < deadline) sched_yield();
  for (int seen = signal; !is_ready(); seen = signal) signal.wait(seen);
}

}  // namespace

#if defined(__x86_64__)
FlushDenormals::FlushDenormals() : saved_(_mm_getcsr()) {
  constexpr unsigned kFlushAndTreatAsZero = 0x8040;
  _mm_setcsr(saved_ | kFlushAndTreatAsZero);
}
FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_); }
#else
FlushDenormals::FlushDenormals() : saved_(0) {}
FlushDenormals::~FlushDenormals() = default;
#endif

ThreadPool::ThreadPool(int threads) {
  for (int thread = 1; thread < threads; ++thread) {
    workers_.emplace_back([this, thread] { Work(thread); });
  }
}

ThreadPool::~ThreadPool() {
  closing_ = true;
  ++wake_ups_;
  wake_ups_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int tasks, absl::FunctionRef<void(int, int)> body) {
  [[maybe_unused]] const FlushDenormals flush;
  Share(urgent_, tasks, body);
}

void ThreadPool::RunAtLowPriority(int tasks, absl::FunctionRef<void(int)> body) {
  Share(low_priority_, tasks, [&](int task, int) { body(task); });
}

void ThreadPool::RunRanges(size_t count, size_t grain, absl::FunctionRef<void(Range)> body) {
  const size_t most = workers_.empty() ? 1 : size_t{4} * threads();
  const size_t parts = std::clamp<size_t>(count / grain, 1, most);
  Run(static_cast<int>(parts), [&](int task, int) { body(Range::Part(count, parts, task)); });
}

void ThreadPool::Share(Loop& loop, int tasks, Body body) {
  if (workers_.empty() || tasks <= 1) {
    for (int task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const MutexLock lock(&loop.caller_mutex);
  loop.Start(tasks, &body);
  ++wake_ups_;
  wake_ups_.notify_all();
  while (loop.RunOneTask(0)) {
  }
  if (loop.unfinished > 0) AwaitReady(loop.unfinished, [&] { return loop.unfinished == 0; });
}

void ThreadPool::Work(int thread) {
  while (!closing_) {
    do {
      [[maybe_unused]] const FlushDenormals flush;
      while (urgent_.RunOneTask(thread)) {
      }
    } while (low_priority_.RunOneTask(thread));
    AwaitReady(wake_ups_,
               [&] { return urgent_.unclaimed > 0 || low_priority_.unclaimed > 0 || closing_; });
  }
}

void ThreadPool::Loop::Start(int count, const Body* task_body) {
  body = task_body;
  tasks = count;
  unfinished = count;
  unclaimed = count;
}

// It keeps its own frame, by which a profile tells shared work from serial work.
[[gnu::noinline]] bool ThreadPool::Loop::RunOneTask(int thread) {
  for (int left = unclaimed.load(); left > 0;) {
    if (!unclaimed.compare_exchange_weak(left, left - 1)) continue;
    (*body)(tasks - left, thread);
    if (--unfinished == 0) unfinished.notify_one();
    return true;
  }
  return false;
}

int UsableCores() {
  static const int most = ReadLimits().cores;
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return std::min(CPU_COUNT(&cores), most);
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, most);
}

}  // namespace oarlock
