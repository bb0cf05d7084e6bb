// Waiting on a job that this process does not run.
#pragma once

#include <absl/functional/function_ref.h>

#include "launch/job_handle.h"

namespace oarlock {

// Has `ask` try until it gives no transient error, for a minute at most.
Status Retry(absl::FunctionRef<Status()> ask);

// The first status that `is_wanted`, or that of the job's end. Call HoldSignals first: a signal
// gives kCancelled.
StatusOr<pb::JobStatus> AwaitStatus(JobHandle& job,
                                    absl::FunctionRef<bool(const pb::JobStatus&)> is_wanted);

// Of a job that has ended: as JobHandle::Summary, once it has been tidied.
StatusOr<std::string> ConcludeJob(JobHandle& job);

// Shows the job's progress until it ends, and then its summary. The result is as `train`'s.
StatusOr<int> FollowJob(JobHandle& job);

}  // namespace oarlock
