// Locks whose use clang checks. They wrap the standard ones, as Debian's build of absl::Mutex
// searches for cycles at every lock, and is invisible to ThreadSanitizer.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include <absl/base/thread_annotations.h>

namespace oarlock {

class ABSL_LOCKABLE Mutex {
  friend class MutexLock;
  std::mutex mutex_;
};

// Holds the lock for as long as it lives, except between Unlock and Lock.
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex* mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex->mutex_) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

  void Unlock() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock_.lock(); }

  // Both let go of the lock while they wait, and may return early. The second is false at the
  // deadline.
  void Wait(std::condition_variable& signal) { signal.wait(lock_); }
  bool WaitUntil(std::condition_variable& signal, std::chrono::steady_clock::time_point deadline) {
    return signal.wait_until(lock_, deadline) == std::cv_status::no_timeout;
  }

 private:
  std::unique_lock<std::mutex> lock_;
};

}  // namespace oarlock
