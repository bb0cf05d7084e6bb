// The rules between the keys of the model and optimizer sections.
#pragma once

#include "settings/defaults.h"

namespace oarlock {

// Refuses a key that the job file gives and the model has no use for. Writes out the keys that the
// model does use, except those that a job which tunes itself leaves open. `stored` is null for a
// job that starts afresh. train.tune must be decided.
Status CompleteModel(const StoredJob* stored, pb::Job& job);

// Whether the job file gives an optimizer's type and rate, and so asks for just that mathematics.
inline bool IsSpeltOut(const pb::OptimizerConfig& given) {
  return given.has_type() && given.has_lr();
}
inline bool IsSpeltOut(const pb::Optimizers& given) {
  return IsSpeltOut(given.dense()) || IsSpeltOut(given.sparse());
}

// The same of completed optimizers, as far as they show it. A job that is recorded and loaded again
// spells all out, and must get the same answer.
inline bool HasPlainMathematics(const pb::Optimizers& completed) {
  return !completed.sparse().summed() || completed.dense().type() == "sgd" ||
         completed.dense().type() == "momentum";
}

// Gives an optimizer with no type the `usual` one, and decides `summed`.
void ChooseType(const char* usual, pb::OptimizerConfig& config);

// Writes out the types and settings of both optimizers. The model must be complete.
Status CompleteOptimizers(pb::Job& job);
// Unsets again those of their settings that `given` lacks and that the job is to tune. Features
// with optimizers of their own must have been completed by now.
void OpenOptimizers(const pb::Optimizers& given, pb::Job& job);

// Unsets an initial_accumulator that a warm start has inherited, if the job changes `summed`.
void ForgetAccumulatorsInOtherUnits(const pb::Job& parent, pb::Job& job);

// Gives what is still open its usual default. The type must have been chosen.
void CloseModelAndOptimizers(pb::Job& job);

}  // namespace oarlock
