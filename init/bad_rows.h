// What `oarlock init` makes of the rows that its job would skip.
#pragma once

#include <string>
#include <vector>

#include "init/label.h"
#include "init/roles.h"

namespace oarlock {

struct BadRowPlan {
  std::string limit;  // For data.max_bad_rows. Empty where the default will do.
  std::string note;
  std::string warning;
};

// It allows for a few bad rows. It is a Mistake if they are many, or if skipping them could change
// the balance of the classes, unless the user has `given` a limit.
StatusOr<BadRowPlan> JudgeBadRows(const Survey& survey, const LabelChoice& label,
                                  const std::vector<ColumnRole>& roles, const std::string& given);

}  // namespace oarlock
