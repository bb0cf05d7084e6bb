// The rules between the keys that say how long and in what way a job trains.
#pragma once

#include "base/status.h"
#include "settings/defaults.h"

namespace oarlock {

// Chooses the ruled defaults of the train, schedule, evaluation, tables and checkpoint sections,
// and refuses keys that conflict. The data section must be complete. `stored` is null for a job
// that starts afresh.
Status CompleteTraining(const StoredJob* stored, pb::Job& job);

}  // namespace oarlock
