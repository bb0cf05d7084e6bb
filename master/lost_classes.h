// Where a class is rare, bad rows can take most of it and still be a small share of all rows. The
// model then predicts that class too seldom.
#pragma once

#include <string>

#include "base/status.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// A Mistake if the bad rows met so far in the manifest's files are a much larger share of the rarer
// class than of the other. A data.max_bad_rows that the user has set lets them go.
Status CheckLostClasses(const pb::Manifest& manifest, const std::string& rejected_path);

}  // namespace oarlock
