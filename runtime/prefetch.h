#pragma once

#include <array>
#include <thread>

#include "base/mutex.h"
#include "trainer/input_source.h"

namespace oarlock {

// Calls a reader for the next few steps, on a thread of its own. When it goes, it waits for the
// read that is under way.
class PrefetchedInput final : public InputSource {
 public:
  PrefetchedInput(InputReader read, int64_t steps);
  ~PrefetchedInput() override;

  StatusOr<const StepInput*> Next() override;
  const StepInput* Peek(int count) override;
  void HoldBack(bool on) override;

 private:
  static constexpr int64_t kSlots = 3 + kMostPeeked;

  void Read();

  InputReader read_;
  int64_t steps_;
  // Input n is in slot n % kSlots. The reader owns a slot until it counts it as filled.
  std::array<StepInput, kSlots> slots_;

  Mutex mutex_;
  std::condition_variable changed_;
  int64_t filled_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t taken_ ABSL_GUARDED_BY(mutex_) = 0;
  Status error_ ABSL_GUARDED_BY(mutex_);  // Of input number filled_.
  bool held_back_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace oarlock
