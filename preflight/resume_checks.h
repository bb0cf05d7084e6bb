// The part of the checks before a launch that compares a job with the one in its folder.
#pragma once

#include "preflight/preflight.h"

namespace oarlock {

// Refuses a run that would end with another model than its job file describes, and finds the files
// that have moved. `saved` gets their new paths.
Status PlanResume(Storage& storage, bool is_restart, pb::Manifest& saved, JobPlan& plan);

}  // namespace oarlock
