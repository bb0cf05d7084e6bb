// A model's tables, from a checkpoint's base and increments.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "checkpoint/part.h"
#include "framework/placement.h"
#include "table/budget.h"

namespace oarlock {

// With no rows. Each has the optimizer of the features whose keys it holds.
StatusOr<Tables> MakeTables(const pb::Job& job, const Placement& placement);

// tables.memory, which must be set. A Mistake unless it is a size such as 8GiB.
StatusOr<int64_t> BudgetBytes(const pb::TablesConfig& config);
// A Mistake if a tablet would not hold a row of each of these tables.
StatusOr<Budget> MakeBudget(const pb::TablesConfig& config, const Tables& tables);

// A section with no valid tablet counts as one of the nearest, so that its reader finds the damage.
inline bool IsAmong(const pb::Section& section, const TabletSet& tablets) {
  return tablets[std::clamp(section.tablet(), 0, kTablets - 1)];
}

// The rows of `tablets`, however many pservers wrote the checkpoint.
StatusOr<Tables> LoadTables(Storage& storage, const std::string& checkpoint_dir,
                            const pb::Manifest& manifest, const TabletSet& tablets = AllTablets());

}  // namespace oarlock
