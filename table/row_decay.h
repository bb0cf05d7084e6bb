#pragma once

#include <cmath>
#include <cstdint>

namespace oarlock {

// Decay that catches up. Every step shrinks every row, but only an update stores that: a row's
// state ends in the step of its last update, as two floats that each hold 24 bits of it. It never
// changes, so any thread may use it.
class RowDecay {
 public:
  RowDecay() = default;
  explicit RowDecay(float share) : log_kept_(std::log1p(-static_cast<double>(share))) {}

  bool is_on() const { return log_kept_ < 0; }
  int64_t floats() const { return is_on() ? 2 : 0; }
  bool operator==(const RowDecay&) const = default;

  // On the weights of the record whose state ends at `end`, once the job has made `steps` steps.
  float Factor(const char* end, int64_t steps) const {
    if (!is_on()) return 1;
    const auto* stamp = reinterpret_cast<const float*>(end) - 2;
    const double last = static_cast<double>(stamp[0]) * kLow + stamp[1];
    return static_cast<float>(std::exp(log_kept_ * (static_cast<double>(steps) - last)));
  }

  // Steps count from 0.
  void Stamp(char* end, int64_t step) const {
    if (!is_on()) return;
    auto* stamp = reinterpret_cast<float*>(end) - 2;
    const int64_t high = step / kLow;
    stamp[0] = static_cast<float>(high);
    stamp[1] = static_cast<float>(step % kLow);
  }

 private:
  static constexpr int64_t kLow = int64_t{1} << 24;

  double log_kept_ = 0;
};

}  // namespace oarlock
