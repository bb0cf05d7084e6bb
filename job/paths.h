#pragma once

#include <string>

#include "base/storage.h"
#include "proto/job.pb.h"

namespace oarlock {

// Makes the value of each key that is a path a full one, starting from `folder`, and expands the
// ranges in those that are patterns.
Status ResolvePaths(Storage& storage, const std::string& folder, pb::Job& job);

}  // namespace oarlock
