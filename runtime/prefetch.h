#pragma once

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "trainer/input_source.h"

namespace oarlock {

// Calls a reader for the next few steps, on a thread of its own.
class PrefetchedInput final : public InputSource {
 public:
  PrefetchedInput(InputReader read, int64_t steps);
  ~PrefetchedInput() override;

  StatusOr<const StepInput*> Next() override;

 private:
  static constexpr int64_t kSlots = 4;

  void Read();

  InputReader read_;
  int64_t steps_;
  // Input n is in slot n % kSlots. The reader owns a slot until it counts it as filled.
  std::array<StepInput, kSlots> slots_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  int64_t filled_ = 0;
  int64_t taken_ = 0;
  Status error_;  // Of input number filled_.
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace oarlock
