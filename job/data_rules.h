// The rules between the keys of the data section, and what the files decide.
#pragma once

#include "job/job_file.h"
#include "settings/defaults.h"

namespace oarlock {

// Completes the format, the labels and the features. The features must be named, and the
// optimizers complete. `stored` is null for a job that starts afresh.
Status CompleteData(Storage& storage, const JobContext& context, const StoredJob* stored,
                    pb::Job& job);

}  // namespace oarlock
