// Brings the settings in checkpoints of formats 1 to 5, and in exports of formats 1 to 3, into
// today's form. No other code knows how those formats stored them.
#pragma once

#include "base/status.h"
#include "proto/job.pb.h"

namespace oarlock {

// Settings in today's form stay as they are. kDataLoss if a key has a value that no release wrote.
Status Upgrade(pb::Job& job);
Status Upgrade(pb::DataConfig& data);

}  // namespace oarlock
