#pragma once

#include <cmath>
#include <cstdint>

namespace oarlock {

// Decay that catches up. Every step shrinks every row, but only an update stores that: a row's
// state ends in the step of its last update, as two floats that each hold 24 bits of it. `table_l2`
// needs that stamp too. It never changes, so any thread may use it.
class RowDecay {
 public:
  RowDecay() = default;
  explicit RowDecay(float share, bool needs_stamps = false)
      : log_kept_(std::log1p(-static_cast<double>(share))), has_stamps_(needs_stamps || is_on()) {}

  bool is_on() const { return log_kept_ < 0; }
  bool has_stamps() const { return has_stamps_; }
  int64_t floats() const { return has_stamps_ ? 2 : 0; }
  bool operator==(const RowDecay&) const = default;

  // On the weights of the record whose state ends at `end`, once the job has made `steps` steps.
  float Factor(const char* end, int64_t steps) const {
    return is_on() ? static_cast<float>(std::exp(log_kept_ * StepsSince(end, steps))) : 1;
  }

  // Since the last update of such a record, which must have a stamp.
  static double StepsSince(const char* end, int64_t steps) {
    const auto* stamp = reinterpret_cast<const float*>(end) - 2;
    return static_cast<double>(steps) - (static_cast<double>(stamp[0]) * kLow + stamp[1]);
  }

  // Steps count from 0.
  void Stamp(char* end, int64_t step) const {
    if (!has_stamps_) return;
    auto* stamp = reinterpret_cast<float*>(end) - 2;
    const int64_t high = step / kLow;
    stamp[0] = static_cast<float>(high);
    stamp[1] = static_cast<float>(step % kLow);
  }

 private:
  static constexpr int64_t kLow = int64_t{1} << 24;

  double log_kept_ = 0;
  bool has_stamps_ = false;
};

}  // namespace oarlock
