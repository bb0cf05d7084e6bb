// The part of the checks before a launch that is about parents, partitions and exclusions.
#pragma once

#include "launch/job_file.h"
#include "launch/preflight.h"

namespace oarlock {

// For a new job with train.init_from: finds the parent, and gives the job what it leaves open.
Status FindParent(Storage& storage, JobPlan& plan);
// Once the job has its model. It notes what is kept, added and dropped.
Status CheckParent(const OpRegistry& ops, JobPlan& plan);

// `saved` is null for a new job.
Status CheckExclusions(const pb::Manifest* saved, const JobContext& context, JobPlan& plan);

// Has the master list each partition in its turn. Those on this machine must be there now.
Status PlanPartitions(const pb::Manifest* saved, const JobContext& context, JobPlan& plan);

}  // namespace oarlock
