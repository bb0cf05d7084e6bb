// The commands that explain a model, as commands.h describes them.
#pragma once

#include "cli/commands.h"

namespace oarlock {

struct InsightOptions {
  int64_t most_rows = 0;  // With 0, as many as suit the model.
  int shuffles = 5;
  uint64_t seed = 1;
  std::vector<std::string> by;  // Of report.
};
StatusOr<int> ImportanceCommand(const ScoreOptions& options, const InsightOptions& insight);
StatusOr<int> ReportCommand(const ScoreOptions& options, const InsightOptions& insight);

}  // namespace oarlock
