#include "engine/step/clipping.h"

namespace oarlock {

std::vector<Range> GradientRanges(const ModelPlan& plan) {
  std::vector<Range> ranges;
  for (size_t i = 0; i < plan.placement.dense.size(); ++i) {
    if (!plan.placement.dense[i].momentum) ranges.push_back(plan.FloatsOf({i, i + 1}));
  }
  return ranges;
}

float ClipFactor(const ModelPlan& plan, const Update& update, std::span<const float> dense_sums) {
  double squares = 0;
  for (const Range range : GradientRanges(plan))
    squares += SumOfSquares(dense_sums.subspan(range.begin, range.size()));
  return update.ClipFactor(squares);
}

}  // namespace oarlock
