// The job file's cluster section. Much of it is Kubernetes's own YAML, so it is kept as JSON text,
// and is no part of the stored job.
#pragma once

#include <string>

#include "base/status.h"

namespace YAML {
class Node;
}

namespace oarlock {

// Checks `node`, and merges it into `json`. A null removes a key.
Status MergeCluster(const YAML::Node& node, std::string& json);

}  // namespace oarlock
