#pragma once

#include "master/job_run.h"

namespace oarlock {

// As `oarlock status` and the launchers see a run. The flags tell which phase it is in.
pb::JobStatus StatusOf(JobRun& run, bool is_loading, bool is_evaluating);

}  // namespace oarlock
