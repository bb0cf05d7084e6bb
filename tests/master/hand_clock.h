#pragma once

#include "base/clock.h"

namespace oarlock {

// Time passes only while somebody sleeps.
class HandClock final : public Clock {
 public:
  double NowSeconds() override { return now_seconds_; }
  void Sleep(double seconds) override { now_seconds_ += seconds; }

 private:
  double now_seconds_ = 1;
};

}  // namespace oarlock
