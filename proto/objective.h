// What a label is, and so how it is parsed, learned and judged.
#pragma once

#include <cstddef>

#include "proto/job.pb.h"

namespace oarlock {

inline pb::ObjectiveKind ObjectiveOf(const pb::DataConfig& data, size_t label) {
  return data.objective().empty() ? pb::OBJECTIVE_KIND_BINARY
                                  : data.objective(static_cast<int>(label));
}

// Such a label is its job's only one.
inline bool IsMulticlass(const pb::DataConfig& data) {
  return ObjectiveOf(data, 0) == pb::OBJECTIVE_KIND_MULTICLASS;
}

// Of one of the model's outputs: see PredictedNames.
inline bool IsBinary(const pb::DataConfig& data, size_t output) {
  return !IsMulticlass(data) && ObjectiveOf(data, output) == pb::OBJECTIVE_KIND_BINARY;
}
inline bool IsRegression(const pb::DataConfig& data, size_t output) {
  return !IsMulticlass(data) && ObjectiveOf(data, output) == pb::OBJECTIVE_KIND_REGRESSION;
}

// Stands in a batch for a label that the row lacks. It is finite, so a product with 0 removes it.
inline constexpr float kMissingLabel = -0x1p127F;

}  // namespace oarlock
