#pragma once

#include "job/job_file.h"

namespace oarlock {

// Checks the tables section, and unsets what changes nothing. `saved` is null for a new job.
Status SettleTables(const pb::Job* saved, pb::Job& job);

}  // namespace oarlock
