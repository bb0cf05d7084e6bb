// What `eval` prints.
#pragma once

#include "metrics/comparison.h"

namespace oarlock {

struct EvalReport {
  std::string column;                   // That the rows are sliced by, if any.
  std::vector<Comparison> comparisons;  // The first is of all rows.
  std::optional<Verdict> verdict;       // If there are thresholds.

  std::string Json() const;
  std::string Text() const;
  // The verdict, for standard error.
  std::vector<std::string> VerdictLines() const;
};

}  // namespace oarlock
