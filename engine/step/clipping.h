#pragma once

#include <span>
#include <vector>

#include "engine/plan/model_plan.h"
#include "kernels/optimizer.h"

namespace oarlock {

// The stretches of the dense sums that are gradients, and not running statistics.
std::vector<Range> GradientRanges(const ModelPlan& plan);
// The factor that brings the dense gradients within the update's clip_norm.
float ClipFactor(const ModelPlan& plan, const Update& update, std::span<const float> dense_sums);

}  // namespace oarlock
