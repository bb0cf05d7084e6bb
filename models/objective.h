#pragma once

#include <string>

#include "models/layers.h"

namespace oarlock {

// Appends the prediction and the loss, and returns their names. `outputs` has a column for each
// of PredictedNames: a logit, or in a regression the prediction itself.
Names PredictionAndLoss(Layers& layers, const pb::DataConfig& data, const std::string& outputs);

}  // namespace oarlock
