#pragma once

#include "framework/op.h"
#include "framework/placement.h"

namespace oarlock {

// Every op, with its CPU kernel.
OpRegistry BuiltinOps();

// PlanPlacement with the built-in ops.
StatusOr<Placement> PlanPlacement(const pb::ProgramDesc& program);

}  // namespace oarlock
