#include "runtime/prefetch.h"

namespace oarlock {

PrefetchedInput::PrefetchedInput(InputReader read, int64_t steps)
    : read_(std::move(read)), steps_(steps), thread_([this] { Read(); }) {}

PrefetchedInput::~PrefetchedInput() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void PrefetchedInput::Read() {
  for (int64_t step = 0; step < steps_; ++step) {
    std::unique_lock lock(mutex_);
    // The last input that was taken is still in use.
    changed_.wait(lock, [&] { return closing_ || step - taken_ < kSlots - 1; });
    if (closing_) return;
    lock.unlock();
    const Status status = read_(slots_[step % kSlots]);
    lock.lock();
    error_ = status;
    filled_ += status.ok() ? 1 : 0;
    lock.unlock();
    changed_.notify_all();
    if (!status.ok()) return;
  }
}

StatusOr<const StepInput*> PrefetchedInput::Next() {
  std::unique_lock lock(mutex_);
  OARLOCK_CHECK(taken_ < steps_);
  changed_.wait(lock, [&] { return filled_ > taken_ || !error_.ok(); });
  if (filled_ == taken_) return error_;
  const StepInput* input = &slots_[taken_++ % kSlots];
  lock.unlock();
  changed_.notify_all();
  return input;
}

}  // namespace oarlock
