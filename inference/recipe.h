// Between a job's columns, a batch, and the inputs of a model that the job trained.
#pragma once

#include "inference/predictor.h"

namespace oarlock {

// As Predictor describes them.
std::vector<std::pair<std::string, Tensor>> RecipeInputs(const pb::DataConfig& recipe);

// `inputs` are those of RecipeInputs, in that order, and each fits its description.
Status ToBatch(const pb::DataConfig& recipe, std::span<const HostTensor* const> inputs,
               Batch& batch);
NamedTensors ToInputs(const pb::DataConfig& recipe, const Batch& batch);

// With the code that parses training files.
Status ParseRows(const pb::DataConfig& recipe, const SideTables& tables, const RawRows& rows,
                 Batch& batch);

}  // namespace oarlock
