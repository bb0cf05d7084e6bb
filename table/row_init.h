#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/random.h"

namespace oarlock {

// A row's first weights: a function of the job's seed, the table's name and the key. Each weight is
// one of 4,096 equally likely quantiles of N(0, stddev^2). It never changes, so any thread may use
// it.
class RowInit {
 public:
  RowInit(uint64_t seed, std::string_view table, float stddev);

  void Fill(uint64_t key, int64_t width, float* weights) const {
    constexpr int kPerDraw = 64 / kBits;
    uint64_t state = Mix64(key ^ seed_);
    for (int64_t i = 0; i < width;) {
      uint64_t bits = Mix64(state += 0x9E3779B97F4A7C15);
      for (int n = 0; n < kPerDraw && i < width; ++n, bits >>= kBits) {
        weights[i++] = quantiles_[bits % quantiles_.size()];
      }
    }
  }

 private:
  static constexpr int kBits = 12;

  uint64_t seed_;
  std::array<float, size_t{1} << kBits> quantiles_{};
};

}  // namespace oarlock
