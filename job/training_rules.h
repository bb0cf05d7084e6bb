// The rules between the keys that say how long and in what way a job trains.
#pragma once

#include "base/status.h"
#include "settings/defaults.h"

namespace oarlock {

// Writes out train.tune. It comes before all other rules, as several depend on it.
void DecideTuning(const StoredJob* stored, pb::Job& job);

// Unsets a table_l2 that a warm start has inherited from a tuned parent, whose rows it was made
// for.
void OpenTunedPenalty(const pb::Job& parent, pb::Job& job);

// Writes out schedule.decay, which other keys need. `given` are the optimizers without defaults.
void CompleteScheduleKind(const StoredJob* stored, const pb::Optimizers& given, pb::Job& job);

// Chooses the ruled defaults of the train, schedule, evaluation, tables and checkpoint sections,
// and refuses keys that conflict. The data section must be complete. `stored` is null for a job
// that starts afresh.
Status CompleteTraining(const StoredJob* stored, pb::Job& job);

}  // namespace oarlock
