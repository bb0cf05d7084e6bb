#pragma once

#include <chrono>
#include <thread>

namespace oarlock {

// Monotonic time, which a simulation can replace. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual double NowSeconds() = 0;
  // Since 1970, to label records with. It may go back.
  virtual double WallSeconds() { return NowSeconds(); }
  virtual void Sleep(double seconds) = 0;
};

class SystemClock final : public Clock {
 public:
  double NowSeconds() override {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
  }
  double WallSeconds() override {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch())
        .count();
  }
  void Sleep(double seconds) override {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  }
};

}  // namespace oarlock
