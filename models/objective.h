#pragma once

#include <optional>
#include <string>

#include "models/layers.h"

namespace oarlock {

// Has the parameter `bias` start where the outputs predict data.label_mean, if that is known. It is
// the bias of all outputs, or of one label's.
void StartAtBaseRate(Layers& layers, const pb::DataConfig& data, const std::string& bias,
                     std::optional<int> label = {});

// Appends the prediction and the loss, and returns their names. `outputs` has a column for each
// of PredictedNames: a logit, or in a regression the prediction itself.
Names PredictionAndLoss(Layers& layers, const pb::DataConfig& data, const std::string& outputs);

}  // namespace oarlock
