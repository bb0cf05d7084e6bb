#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace oarlock {

// The files that `entry` stands for, in name order: itself, all below a folder, or a glob's
// matches. Names in a folder that start with '.' or '_' are passed over. No file is a Mistake.
StatusOr<std::vector<std::string>> ExpandFiles(const std::string& entry);

}  // namespace oarlock
