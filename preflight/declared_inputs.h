// What the author of a model said of its inputs, which a job must not contradict.
#pragma once

#include "base/storage.h"
#include "framework/placement.h"
#include "proto/job.pb.h"

namespace oarlock {

// Holds the loaded `job` against inputs.json in its model.program, if there is one. The job may add
// settings to a feature, but must have each that is declared. `placement` is the program's.
Status CheckDeclaredInputs(Storage& storage, const pb::Job& job, const Placement& placement);

// Refuses a `share` between features that the program looks up in different tables.
Status CheckSharesMeet(const pb::DataConfig& data, const Placement& placement);

}  // namespace oarlock
