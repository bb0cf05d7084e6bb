// The keys of a job file's model section that shape a built-in model's network.
#pragma once

#include "base/status.h"
#include "job/job_yaml.h"

namespace oarlock {

// Checks them, and writes out the defaults of those that the type uses. It follows SettleModel.
Status SettleNetwork(WrittenJob& written);

}  // namespace oarlock
