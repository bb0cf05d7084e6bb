// Losses of rows that the default limit on each file's bad rows does not see.
#pragma once

#include <string>

#include "base/status.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// A Mistake if the bad rows met so far in the manifest's files are many in all, as in a host of
// small files, or are a much larger share of the rarer class than of the other. A data.max_bad_rows
// that the user has set lets them go.
Status CheckLostRows(const pb::Manifest& manifest, const std::string& rejected_path);

}  // namespace oarlock
