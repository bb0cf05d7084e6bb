#pragma once

#include "base/status.h"
#include "proto/job.pb.h"

namespace oarlock {

// Puts the schedule and evaluation sections in their canonical form. The data must be in its own.
Status SettleTraining(pb::Job& job);

}  // namespace oarlock
