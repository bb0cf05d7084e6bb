#include "rpc/nccl/watchdog.h"

#include <cstdlib>
#include <future>

#include "base/log.h"

namespace oarlock::cuda {

using std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

Watchdog::Watchdog(Hooks hooks, double abort_seconds)
    : hooks_(std::move(hooks)),
      abort_seconds_(abort_seconds),
      thread_([this] { Abort(AwaitFailure()); }) {}

Watchdog::~Watchdog() {
  const std::scoped_lock lock(mutex_);
  failure_.Update(absl::CancelledError("the trainer left its group"));
  failed_.notify_all();
}

void Watchdog::Arm(double seconds) {
  const std::scoped_lock lock(mutex_);
  deadline_ = steady_clock::now() + std::chrono::duration_cast<Time::duration>(Seconds(seconds));
}

bool Watchdog::armed() const {
  const std::scoped_lock lock(mutex_);
  return deadline_.has_value();
}

Status Watchdog::Disarm() {
  const std::scoped_lock lock(mutex_);
  deadline_.reset();
  return failure_;
}

Status Watchdog::Call(absl::FunctionRef<Status()> calls) {
  std::unique_lock lock(mutex_);
  OARLOCK_TRY(failure_);
  calling_ = true;
  lock.unlock();
  const Status status = calls();
  lock.lock();
  calling_ = false;
  failure_.Update(status);
  if (!failure_.ok()) failed_.notify_all();
  return failure_;
}

Status Watchdog::AwaitFailure() {
  constexpr Seconds kPause(0.02);
  std::unique_lock lock(mutex_);
  while (failure_.ok()) {
    failed_.wait_for(lock, kPause);
    if (failure_.ok()) failure_ = hooks_.wanted();
    if (!failure_.ok() || !deadline_) continue;
    if (!calling_) failure_ = hooks_.check();
    if (steady_clock::now() > *deadline_) {
      failure_.Update(
          absl::UnavailableError("the all-reduce failed: another trainer did not join in time"));
    }
  }
  return failure_;
}

void Watchdog::Abort(const Status& cause) {
  const std::future<void> aborted = std::async(std::launch::async, [this] {
    std::unique_lock lock(mutex_);
    failed_.wait(lock, [this] { return !calling_; });
    lock.unlock();
    hooks_.abort();
  });
  if (aborted.wait_for(Seconds(abort_seconds_)) == std::future_status::ready) return;
  LogWarning("NCCL could not be aborted within ", abort_seconds_, " s (", Message(cause),
             "). It probably waits for a frozen trainer, which must be killed. This process ends, "
             "so that it can be started again");
  // Destructors and exit handlers would wait for the GPU.
  std::_Exit(EXIT_FAILURE);
}

}  // namespace oarlock::cuda
