// Which partitions look so wrong that a job stops before them. Milder changes are warnings: see
// master/drift.h.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "checkpoint/archive.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// Of the manifest's last partition, from what is known of it so far. None if data.accept names it.
std::vector<std::string> PartitionFaults(const pb::Manifest& manifest, const Archive& archive = {});

// kFailedPrecondition if there are any.
Status CheckLooksRight(const pb::Manifest& manifest, const Archive& archive = {});

}  // namespace oarlock
