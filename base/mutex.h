#pragma once

#include <mutex>

#include <absl/base/thread_annotations.h>

namespace oarlock {

// A std::mutex whose use clang checks, for locks that are taken at every step or request. Use
// absl::Mutex elsewhere. Some builds of Abseil, such as Debian's, search one graph for cycles at
// every lock, and a library must not turn that off in its user's process.
class ABSL_LOCKABLE FastMutex {
  friend class FastMutexLock;
  std::mutex mutex_;
};

// Holds the lock for as long as it lives.
class ABSL_SCOPED_LOCKABLE FastMutexLock {
 public:
  explicit FastMutexLock(FastMutex* mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : lock_(mutex->mutex_) {}
  ~FastMutexLock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  std::scoped_lock<std::mutex> lock_;
};

}  // namespace oarlock
