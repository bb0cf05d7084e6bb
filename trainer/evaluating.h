#pragma once

#include "trainer/loaded_model.h"
#include "trainer/step_loop.h"

namespace oarlock {

// Carries out an evaluate task on this trainer's lanes. It changes no weight.
Status Evaluate(const TrainerEnv& env, const LoadedModel& model, StepLoop& loop,
                const pb::Task& task, Member& member, pb::TaskResult& result);

}  // namespace oarlock
