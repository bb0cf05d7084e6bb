#include "runtime/prefetch.h"

#include <utility>

namespace oarlock {

PrefetchedInput::PrefetchedInput(InputReader read, int64_t steps)
    : read_(std::move(read)), steps_(steps), thread_([this] { Read(); }) {}

PrefetchedInput::~PrefetchedInput() {
  {
    const MutexLock lock(&mutex_);
    closing_ = true;
    changed_.notify_all();
  }
  thread_.join();
}

void PrefetchedInput::Read() {
  for (int64_t step = 0; step < steps_; ++step) {
    {
      MutexLock lock(&mutex_);
      // The last input that was taken is still in use.
      while (!closing_ && step - taken_ >= kSlots - (held_back_ ? 2 : 1)) lock.Wait(changed_);
      if (closing_) return;
    }
    const Status status = read_(slots_[step % kSlots]);
    const MutexLock lock(&mutex_);
    error_ = status;
    filled_ += status.ok() ? 1 : 0;
    changed_.notify_all();
    if (!status.ok()) return;
  }
}

StatusOr<const StepInput*> PrefetchedInput::Next() {
  MutexLock lock(&mutex_);
  OARLOCK_CHECK(taken_ < steps_);
  while (filled_ == taken_ && error_.ok()) lock.Wait(changed_);
  if (filled_ == taken_) return error_;
  changed_.notify_all();
  return &slots_[taken_++ % kSlots];
}

const StepInput* PrefetchedInput::Peek(int count) {
  MutexLock lock(&mutex_);
  const int64_t number = taken_ + count - 1;
  OARLOCK_CHECK(count <= kMostPeeked && number < steps_);
  while (filled_ <= number && error_.ok()) lock.Wait(changed_);
  return filled_ <= number ? nullptr : &slots_[number % kSlots];
}

void PrefetchedInput::HoldBack(bool on) {
  const MutexLock lock(&mutex_);
  if (std::exchange(held_back_, on) && !on) changed_.notify_all();
}

}  // namespace oarlock
