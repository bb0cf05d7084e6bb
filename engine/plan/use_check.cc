#include "engine/plan/use_check.h"

#include "framework/backward.h"
#include "models/conventions.h"

namespace oarlock {

Status CheckParametersAreUsed(const OpRegistry& registry, const Placement& placement,
                              pb::ProgramDesc program) {
  OARLOCK_ASSIGN(const auto gradients, AppendBackward(registry, std::string(kLossFetch), program));
  for (const DensePlacement& dense : placement.dense) {
    if (!dense.momentum && !gradients.contains(dense.name))
      return Mistake("the loss does not depend on parameter ", Quote(dense.name));
  }
  return OkStatus();
}

}  // namespace oarlock
