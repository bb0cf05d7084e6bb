// The rules for data.join.
#pragma once

#include "job/job_file.h"
#include "settings/defaults.h"

namespace oarlock {

// Names the joins, and decides which columns each gives. The features must be named and sorted.
Status CompleteJoins(Storage& storage, const JobContext& context, const StoredJob* stored,
                     pb::DataConfig& data);

// For a resumed job: gives each join the digest of its file as that is now. If the file is gone,
// the job's own copy serves.
Status RenewSideTables(Storage& storage, const JobContext& context, const pb::DataConfig& saved,
                       pb::DataConfig& data);

}  // namespace oarlock
