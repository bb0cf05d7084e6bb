#pragma once

#include <cmath>
#include <cstdint>

#include "proto/data.pb.h"

namespace oarlock {

// A sum that does not depend on the order of its terms, as each is rounded to a multiple of 2^-48.
// Only terms beyond 2^48, and those that are no number, are added as floats. It is a value, and
// not thread-safe.
class ExactSum {
 public:
  void Add(double term) {
    if (std::abs(term) < kUnits) {
      fixed_ += static_cast<__int128_t>(term * kUnits);
    } else {
      rest_ += term;
    }
  }
  void Merge(const ExactSum& other) {
    fixed_ += other.fixed_;
    rest_ += other.rest_;
  }

  void Merge(const pb::ExactSumState& other) {
    fixed_ += static_cast<__int128_t>(static_cast<__uint128_t>(other.high()) << 64 | other.low());
    rest_ += other.rest();
  }
  pb::ExactSumState State() const {
    pb::ExactSumState state;
    state.set_low(static_cast<uint64_t>(fixed_));
    state.set_high(static_cast<int64_t>(fixed_ >> 64));
    state.set_rest(rest_);
    return state;
  }

  double value() const { return static_cast<double>(fixed_) / kUnits + rest_; }

 private:
  static constexpr double kUnits = 0x1p48;

  __int128_t fixed_ = 0;
  double rest_ = 0;
};

}  // namespace oarlock
