#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include <absl/functional/function_ref.h>

#include "base/status.h"

namespace oarlock::cuda {

// An all-reduce whose peer is lost may wait for ever with no error, and can then hold up any CUDA
// call. Only an abort ends it, and no other call of NCCL may run meanwhile. So this class owns a
// thread that keeps the deadlines and, after the first failure, aborts exactly once.
//
// The abort can itself wait for a frozen peer. It cannot be left running, as it frees GPU memory at
// a time of its choosing, which can deadlock with later all-reduces. So if it is not over within
// its own deadline, the process ends with status 1.
//
// One thread may call it. A failure is final.
class Watchdog {
 public:
  struct Hooks {
    // These two are asked now and then, and must not wait. An error is a failure.
    StillWanted wanted;             // Even when disarmed, as a peer's abort may wait for ours.
    std::function<Status()> check;  // Only when armed.
    std::function<void()> abort;
  };

  // The hooks run on the watchdog's threads. Only `wanted` may run during a Call.
  Watchdog(Hooks hooks, double abort_seconds);
  // Aborts, unless that has begun, and waits for the abort.
  ~Watchdog();

  // It is a failure if Disarm has not been called `seconds` from now.
  void Arm(double seconds);
  bool armed() const;
  // Returns the failure, if there was one.
  Status Disarm();

  // Runs `calls`, whose error is a failure. After a failure it only returns that, without waiting
  // for the abort.
  Status Call(absl::FunctionRef<Status()> calls);

 private:
  using Time = std::chrono::steady_clock::time_point;

  Status AwaitFailure();
  void Abort(const Status& cause);

  const Hooks hooks_;
  const double abort_seconds_;

  mutable std::mutex mutex_;  // Guards the next three. It is never held across a wait for a peer.
  std::optional<Time> deadline_;
  bool calling_ = false;
  Status failure_;
  std::condition_variable failed_;  // Also signalled when a Call ends after a failure.

  std::jthread thread_;
};

}  // namespace oarlock::cuda
