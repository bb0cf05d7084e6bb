// Runs a job and returns its exit status. The processes that it starts are restarted if they die or
// fall silent, and are all gone on return. Call HoldSignals first, and hold the folder's launch
// claim. `check_seconds` is how long the plan took to make, as a master of its own makes it again.
#pragma once

#include "launch/roles.h"
#include "launch/site.h"

namespace oarlock {

// In this process if the job has one trainer and no pserver, and otherwise as child processes.
StatusOr<int> RunLocalJob(const JobPlan& plan, double check_seconds, const Compute& compute,
                          const RoleContext& context, const StatusWatcher& watch);

StatusOr<int> RunJobAt(Site& site, const JobPlan& plan, double check_seconds,
                       const RoleContext& context, const StatusWatcher& watch);

}  // namespace oarlock
