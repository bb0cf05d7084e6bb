#include "runtime/prefetch.h"

namespace oarlock {

PrefetchedInput::PrefetchedInput(InputReader read, int64_t steps)
    : read_(std::move(read)), steps_(steps), thread_([this] { Read(); }) {}

PrefetchedInput::~PrefetchedInput() {
  {
    const absl::MutexLock lock(&mutex_);
    closing_ = true;
    changed_.SignalAll();
  }
  thread_.join();
}

void PrefetchedInput::Read() {
  for (int64_t step = 0; step < steps_; ++step) {
    {
      const absl::MutexLock lock(&mutex_);
      // The last input that was taken is still in use.
      while (!closing_ && step - taken_ >= kSlots - 1) changed_.Wait(&mutex_);
      if (closing_) return;
    }
    const Status status = read_(slots_[step % kSlots]);
    const absl::MutexLock lock(&mutex_);
    error_ = status;
    filled_ += status.ok() ? 1 : 0;
    changed_.SignalAll();
    if (!status.ok()) return;
  }
}

StatusOr<const StepInput*> PrefetchedInput::Next() {
  const absl::MutexLock lock(&mutex_);
  OARLOCK_CHECK(taken_ < steps_);
  while (filled_ == taken_ && error_.ok()) changed_.Wait(&mutex_);
  if (filled_ == taken_) return error_;
  changed_.SignalAll();
  return &slots_[taken_++ % kSlots];
}

}  // namespace oarlock
