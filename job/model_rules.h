// The rules between the keys of the model and optimizer sections.
#pragma once

#include "settings/defaults.h"

namespace oarlock {

// Refuses a key that the job file gives and the model has no use for. Writes out the keys that the
// model does use. `stored` is null for a job that starts afresh.
Status CompleteModel(const StoredJob* stored, pb::ModelConfig& model);

// Writes out the types and settings of both optimizers. The model must be complete.
Status CompleteOptimizers(pb::Job& job);

}  // namespace oarlock
