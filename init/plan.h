// The settings that `oarlock init` chooses.
#pragma once

#include <string>
#include <vector>

#include "init/bad_rows.h"
#include "init/label.h"
#include "init/roles.h"
#include "init/times.h"
#include "proto/job.pb.h"

namespace oarlock {

struct InitPlan {
  LabelChoice label;
  std::vector<ColumnRole> roles;  // Of all other columns, in the files' order.
  std::string decimal;            // Empty where training can detect it.
  DateOrder date_order = DateOrder::kUnknown;
  BadRowPlan bad_rows;
  TimePlan times;
  double eval_fraction = 0;
  pb::ModelConfig model;
  bool is_small = false;  // As job/choices.h has it.
  int64_t table_rows = 0;
  std::vector<std::string> warnings;
};

// The result points into `survey`. No column to learn from is a Mistake, and so are the bad rows
// that JudgeBadRows refuses, and a column that cannot be read. `date_order` may be empty.
StatusOr<InitPlan> PlanJob(const Survey& survey, LabelChoice label, const std::string& max_bad_rows,
                           const std::string& date_order);

}  // namespace oarlock
