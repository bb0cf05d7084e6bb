// Spark and Hadoop write a job's files under `_temporary`, and move them into place one by one.
#pragma once

#include <string>

#include "data/files/folders.h"

namespace oarlock {

// A Mistake if `folder` has such a `_temporary`, is one, or is a NAME=VALUE folder that the
// `_temporary` above it has files for. One with no file in it, beside `_SUCCESS`, is a leftover.
Status CheckIsWhole(Folders& folders, const std::string& folder);

}  // namespace oarlock
