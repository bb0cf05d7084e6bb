// What may differ between a stored job and the run that resumes it. Both jobs are as loading
// leaves them.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "proto/job.pb.h"

namespace oarlock {

// A Mistake that lists each setting that would make `job` another model than `saved`.
Status CheckSameJob(const pb::Job& saved, const pb::Job& job);

// Of the changes that a resume may make, those that act only on steps still to come, in words.
std::vector<std::string> ChangesToTraining(const pb::Job& saved, const pb::Job& job);

}  // namespace oarlock
