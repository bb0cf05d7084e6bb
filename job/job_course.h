// The settings that say where a job starts from, and in which order it meets which files.
#pragma once

#include "job/job_file.h"

namespace oarlock {

// Expands ranges, and makes each path in `job` a full one, starting from `folder`.
Status SettlePaths(Storage& storage, const std::string& folder, pb::Job& job);

// A resumed job goes on excluding what it did, and need not name its parent again.
Status SettleCourse(const JobContext& context, pb::Job& job);

}  // namespace oarlock
