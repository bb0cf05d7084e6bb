#pragma once

#include "proto/master.pb.h"
#include "tuning/study_env.h"

namespace oarlock {

// Chooses from a sample of its rows all that a new job leaves open, except the length that a trial
// is to find: the labels' moments, the boundaries of `piecewise`, train.slices, the found features,
// the model and the rates. The result depends only on the task, and a job that has been studied
// comes back as it was.
StatusOr<pb::StudyResult> StudyRows(const StudyEnv& env, const pb::StudyTask& task);

}  // namespace oarlock
