#pragma once

#include <atomic>
#include <cstddef>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/mutex.h"

namespace oarlock {

// Part `index` of `count` items cut into `parts` nearly equal runs.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  static Range Part(size_t count, size_t parts, size_t index) {
    return {count * index / parts, count * (index + 1) / parts};
  }
  size_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// A pass over this many floats is just long enough to be worth a task.
inline constexpr size_t kFloatsPerTask = 16384;

// While it lives, this thread takes denormals for zeros. Decayed optimizer state becomes denormal,
// which some processors handle a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();

 private:
  unsigned saved_;
};

// Fork and join for work that lasts tens of microseconds. Unlike an OpenMP team, a loop never waits
// for a thread that has taken no task, so it stays fast when other processes hold the cores.
//
// It owns its threads, and must not be destroyed while a loop runs. Thread-safe: loops of one
// priority from different callers take turns. Loops must not nest, and a task cannot fail.
class ThreadPool {
 public:
  // `threads` counts the caller, so a pool of one starts no thread.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Runs body(task, thread) for each task in [0, tasks), with denormals flushed to zero. Which
  // thread takes which task varies, so results must not depend on it.
  void Run(int tasks, absl::FunctionRef<void(int task, int thread)> body);

  // Runs `body` on runs of at least `grain` items that together cover [0, count).
  void RunRanges(size_t count, size_t grain, absl::FunctionRef<void(Range)> body);

  // Runs body(task) for each task in [0, tasks), which start in that order. The caller takes part,
  // and the pool's threads do while Run has no task for them. A task may block without holding up
  // Run. Denormals are not flushed.
  void RunAtLowPriority(int tasks, absl::FunctionRef<void(int task)> body);

 private:
  using Body = absl::FunctionRef<void(int, int)>;

  // The present loop of one priority.
  struct Loop {
    // Offers the tasks to all threads.
    void Start(int count, const Body* task_body) ABSL_EXCLUSIVE_LOCKS_REQUIRED(caller_mutex);
    // False if no task was left to start.
    bool RunOneTask(int thread);

    Mutex caller_mutex;
    // Only Start writes these two. A thread reads them without the lock, but only while it has an
    // unfinished task, which keeps the caller in its loop.
    const Body* body = nullptr;
    int tasks = 0;
    alignas(64) std::atomic<int> unclaimed = 0;
    alignas(64) std::atomic<int> unfinished = 0;
  };

  void Share(Loop& loop, int tasks, Body body);
  void Work(int thread);

  Loop urgent_;
  Loop low_priority_;
  alignas(64) std::atomic<int> wake_ups_ = 0;
  std::atomic<bool> closing_ = false;
  std::vector<std::thread> workers_;
};

// The cores that this process may run on.
int UsableCores();

}  // namespace oarlock
