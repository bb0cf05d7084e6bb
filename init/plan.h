// The settings that `oarlock init` chooses.
#pragma once

#include <string>
#include <vector>

#include "init/bad_rows.h"
#include "init/label.h"
#include "init/roles.h"

namespace oarlock {

struct InitPlan {
  LabelChoice label;
  std::vector<ColumnRole> roles;  // Of all other columns, in the files' order.
  std::string decimal;            // Empty where training can detect it.
  BadRowPlan bad_rows;
  double eval_fraction = 0;
  int epochs = 1;
  int batch_size = 0;
  int64_t table_rows = 0;
  std::vector<std::string> warnings;
};

// The result points into `survey`. No column to learn from is a Mistake, and so are the bad rows
// that JudgeBadRows refuses.
StatusOr<InitPlan> PlanJob(const Survey& survey, LabelChoice label,
                           const std::string& max_bad_rows);

}  // namespace oarlock
