// The part of the checks before a launch that is about parents, partitions and exclusions.
#pragma once

#include <memory>

#include "preflight/partition_history.h"
#include "preflight/preflight.h"

namespace oarlock {

// For a new job: finds its parent, if it has one, and its files. On a restart, the parent was found
// fit when the run began.
Status PlanStart(Storage& storage, bool is_restart, JobPlan& plan);
// Once the job has its model. It notes what is kept, added and dropped.
Status CheckParent(const OpRegistry& ops, JobPlan& plan);

// A rewritten partition stops a run before it begins. A restart of its master only warns, and the
// next run stops.
Status CheckRewritten(const PartitionHistory::Review& review, bool is_restart, JobPlan& plan);

// `saved` is empty for a new job.
Status CheckExclusions(const pb::Manifest& saved, PartitionHistory& history, JobPlan& plan);

// Has the master list each partition in its turn. The `pending` ones on this machine must be there
// now.
Status PlanPartitions(const std::shared_ptr<PartitionHistory>& history,
                      const std::vector<NextPartition>& pending, JobPlan& plan);

}  // namespace oarlock
