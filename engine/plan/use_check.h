#pragma once

#include "framework/op.h"
#include "framework/placement.h"

namespace oarlock {

// A Mistake if the loss of a user's program does not depend on one of its dense parameters.
// Planning can miss that, because a fused op has a gradient for each of its weights.
Status CheckParametersAreUsed(const OpRegistry& registry, const Placement& placement,
                              pb::ProgramDesc program);

}  // namespace oarlock
