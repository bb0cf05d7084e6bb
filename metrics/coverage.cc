#include "metrics/coverage.h"

#include <bit>

namespace oarlock {

bool IsCoverageStep(int64_t step) {
  const auto bits = static_cast<uint64_t>(step);
  return static_cast<int>(std::bit_width(bits)) - std::countr_zero(bits) <= 3;
}

void FadeIn(const pb::Coverage& step, pb::Coverage& sum) {
  constexpr double kFade = 0.7;
  const auto fade_in = [&](const auto& counts, auto& sums) {
    sums.Resize(counts.size(), 0);
    for (int i = 0; i < counts.size(); ++i) sums[i] = sums[i] * kFade + counts[i];
  };
  sum.set_rows(sum.rows() * kFade + step.rows());
  fade_in(step.missing_rows(), *sum.mutable_missing_rows());
  fade_in(step.keys(), *sum.mutable_keys());
  fade_in(step.new_keys(), *sum.mutable_new_keys());
}

}  // namespace oarlock
