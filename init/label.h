// Which column a new job predicts, and which of its values count as 1.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "init/statistics.h"
#include "init/survey.h"

namespace oarlock {

struct LabelChoice {
  const SurveyColumn* column = nullptr;
  std::vector<std::string> positive;  // Empty if training knows the values as they are.
  Classes classes;
  std::string note;
  std::vector<std::string> warnings;
};

// Whether a row with that label is positive. None if the label is bad.
std::optional<bool> ClassOf(const SampleCell& cell, const std::vector<std::string>& positive);

// An empty `name` or `positive` is guessed. The result points into `survey`.
StatusOr<LabelChoice> ChooseLabel(const Survey& survey, const std::string& name,
                                  const std::vector<std::string>& positive);

}  // namespace oarlock
