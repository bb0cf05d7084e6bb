// What may differ between a job's checkpoint and the run that resumes it.
#pragma once

#include "base/status.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// A Mistake that lists each setting that would make `job` another model than `saved`.
Status CheckSameJob(const pb::Job& saved, const pb::Job& job);

// A Mistake unless the file holds the rows that it held when the job was created.
Status CheckSameFile(const pb::DataFile& saved, const pb::DataFile& now);

}  // namespace oarlock
