// The last stage of a job with data.eval_time. Once the job has evaluated, it trains the rows that
// it held out, for as many epochs as its model has had of the others.
#pragma once

#include "master/job_run.h"

namespace oarlock {

// For a job that has had its last evaluation. One that train.max_steps has cut short is only
// paused.
bool HasLatestRowsToTrain(const JobRun& run);

// Commits a checkpoint from which that stage starts, and has the members load it. `result` is of
// the job's model, which may be an earlier one that evaluated best.
void BeginLatestRows(JobRun& run, const pb::EvaluationResult& result);

}  // namespace oarlock
