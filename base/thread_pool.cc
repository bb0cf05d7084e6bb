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

// Waits until `value` is not `old`. Waking a sleeper costs as much as a short loop, so this polls
// first, giving way to any other thread that wants the core.
void AwaitChange(const std::atomic<int>& value, int old) {
  constexpr std::chrono::microseconds kPollTime(200);
  const auto deadline = std::chrono::steady_clock::now() + kPollTime;
  while (value.load() == old && std::chrono::steady_clock::now() < deadline) sched_yield();
  value.wait(old);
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
  unclaimed_ = -1;
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int tasks, absl::FunctionRef<void(int, int)> body) {
  [[maybe_unused]] const FlushDenormals flush;
  if (workers_.empty() || tasks <= 1) {
    for (int task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const std::scoped_lock lock(caller_mutex_);
  body_ = &body;
  tasks_ = tasks;
  unfinished_ = tasks;
  unclaimed_ = tasks;
  unclaimed_.notify_all();
  Drain(0);
  while (const int left = unfinished_.load()) AwaitChange(unfinished_, left);
}

void ThreadPool::RunRanges(size_t count, size_t grain, absl::FunctionRef<void(Range)> body) {
  const size_t most = workers_.empty() ? 1 : size_t{4} * threads();
  const size_t parts = std::clamp<size_t>(count / grain, 1, most);
  Run(static_cast<int>(parts), [&](int task, int) { body(Range::Part(count, parts, task)); });
}

void ThreadPool::Work(int thread) {
  [[maybe_unused]] const FlushDenormals flush;
  while (unclaimed_.load() >= 0) {
    Drain(thread);
    AwaitChange(unclaimed_, 0);
  }
}

void ThreadPool::Drain(int thread) {
  for (int left = unclaimed_.load(); left > 0; left = unclaimed_.load()) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    (*body_)(tasks_ - left, thread);
    if (--unfinished_ == 0) unfinished_.notify_one();
  }
}

int UsableCores() {
  static const int most = ReadLimits().cores;
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return std::min(CPU_COUNT(&cores), most);
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, most);
}

}  // namespace oarlock
