#pragma once

#include <optional>
#include <string>

#include "models/layers.h"

namespace oarlock {

// Adds the logits of data.label_mean, if that is known, to a term of all outputs or of one label's.
// They are no parameter, so regularizing pulls the predictions to the base rate, and not to a half.
std::string PlusBaseRate(Layers& layers, const pb::DataConfig& data, const std::string& term,
                         std::optional<int> label = {});

// Appends the prediction and the loss, and returns their names. `outputs` has a column for each
// of PredictedNames: a logit, or in a regression the prediction itself.
Names PredictionAndLoss(Layers& layers, const pb::DataConfig& data, const std::string& outputs);

}  // namespace oarlock
