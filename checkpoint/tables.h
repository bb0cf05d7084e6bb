// A model's tables, from a checkpoint's base and increments.
#pragma once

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

// The share of pserver `owner` among `owners`, however many wrote the checkpoint.
StatusOr<Tables> LoadTables(Storage& storage, const std::string& checkpoint_dir,
                            const pb::Manifest& manifest, int owner, int owners);

}  // namespace oarlock
