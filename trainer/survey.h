// Before a partition is trained, the model is run on a sample of it. That tells how well the model
// foresaw those rows, and what is odd about them, while they have had no effect yet.
#pragma once

#include "engine/step/coverage_counter.h"

namespace oarlock {

pb::Survey EmptySurvey(const pb::DataConfig& data);

// The batch must have counted its missing cells.
void AddToSurvey(const ModelPlan& plan, const pb::DataConfig& data, const StepInput& input,
                 const HasRows& has_rows, pb::Survey& survey);

}  // namespace oarlock
