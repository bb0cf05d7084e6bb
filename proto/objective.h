// What a label is, and so how it is parsed, learned and judged.
#pragma once

#include <array>
#include <cstddef>

#include "proto/job.pb.h"

namespace oarlock {

struct Objective {
  // A class is parsed as yes or no, counted and ranked. Any other label is parsed as a number.
  bool has_classes;
  // The op that makes a prediction of the model's output.
  const char* prediction_op;
  // The op that compares the output, in its slot X, with the label, in the slot `label_slot`.
  const char* comparison_op;
  const char* label_slot;
  // The op that makes each row's loss of that comparison. Null if the comparison is the loss.
  const char* loss_op;
  pb::Metric usual_metric;

  bool HasMetric(pb::Metric metric) const { return has_classes || metric == pb::METRIC_RMSE; }
};

// By pb::ObjectiveKind.
inline constexpr std::array<Objective, pb::ObjectiveKind_ARRAYSIZE> kObjectives = {{
    {.has_classes = true,
     .prediction_op = "sigmoid",
     .comparison_op = "sigmoid_cross_entropy_with_logits",
     .label_slot = "Label",
     .loss_op = nullptr,
     .usual_metric = pb::METRIC_AUC},
    {.has_classes = false,
     .prediction_op = "scale",  // A scale of 1 only gives the output its name.
     .comparison_op = "elementwise_sub",
     .label_slot = "Y",
     .loss_op = "square",
     .usual_metric = pb::METRIC_RMSE},
}};

// Labels with the same objective get the same object.
inline const Objective& ObjectiveOf(const pb::DataConfig& data, size_t label) {
  return kObjectives[data.objective().empty() ? pb::OBJECTIVE_KIND_BINARY
                                              : data.objective(static_cast<int>(label))];
}

}  // namespace oarlock
