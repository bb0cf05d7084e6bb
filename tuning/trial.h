#pragma once

#include "proto/master.pb.h"
#include "tuning/study_env.h"

namespace oarlock {

// Finds train.epochs for a job that has been studied. It holds out some training rows, and trains
// the job on the others several times, each time from the start and through its whole schedule.
// The models are thrown away: the job itself then trains on all rows. The result depends only on
// the task, and not on the number of threads.
StatusOr<pb::StudyResult> RunTrial(const StudyEnv& env, const pb::StudyTask& task);

}  // namespace oarlock
