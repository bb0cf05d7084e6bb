// The rules between the keys of the model and optimizer sections.
#pragma once

#include "job/job_yaml.h"

namespace oarlock {

// Refuses a key of `given`, the model section as it was written, that the model has no use for.
// Writes out the keys that the model does use. `stored` is null for a job that starts afresh.
Status CompleteModel(const pb::ModelConfig& given, const StoredJob* stored, WrittenJob& written);

// Writes out the types and settings of both optimizers. The model must be complete.
Status CompleteOptimizers(pb::Job& job);

}  // namespace oarlock
