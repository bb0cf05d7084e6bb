// What a new job takes from a sample of its columns. It is stored with the job, so no later file
// can change how a value is read.
#pragma once

#include "job/job_file.h"
#include "settings/defaults.h"

namespace oarlock {

// Decides the decimal mark, the order of dates, and how lists are written, where the job file does
// not. Then it reads the side tables, and checks the columns. `parent` may be null.
Status CompleteFromColumns(Storage& storage, const JobContext& context, const StoredJob* parent,
                           pb::DataConfig& data);

}  // namespace oarlock
