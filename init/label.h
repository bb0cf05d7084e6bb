// Which column a new job predicts, and what kind of value that is.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "init/survey.h"
#include "metrics/column_statistics.h"

namespace oarlock {

struct LabelChoice {
  const SurveyColumn* column = nullptr;
  pb::ObjectiveKind objective = pb::OBJECTIVE_KIND_BINARY;
  std::vector<std::string> positive;  // Empty if training knows the values as they are.
  // Any other label than a binary one is cut into two halves, so that one set of statistics serves.
  Classes classes;
  std::string note;
  std::vector<std::string> warnings;

  bool is_binary() const { return objective == pb::OBJECTIVE_KIND_BINARY; }
};

// Whether a row with that label is positive. None if the label is bad.
std::optional<bool> ClassOf(const SampleCell& cell, const std::vector<std::string>& positive);

// An empty `name`, `objective` or `positive` is guessed. The result points into `survey`.
StatusOr<LabelChoice> ChooseLabel(const Survey& survey, const std::string& name,
                                  const std::string& objective,
                                  const std::vector<std::string>& positive);

}  // namespace oarlock
