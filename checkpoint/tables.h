// A model's tables, from a checkpoint's base and increments.
#pragma once

#include <memory>
#include <vector>

#include "checkpoint/part.h"
#include "framework/placement.h"
#include "table/table.h"

namespace oarlock {

// In the order of the model's placement plan.
using Tables = std::vector<std::unique_ptr<Table>>;

// With no rows. Each has the optimizer of the features whose keys it holds.
StatusOr<Tables> MakeTables(const pb::Job& job, const Placement& placement);

// The share of pserver `owner` among `owners`, however many wrote the checkpoint.
StatusOr<Tables> LoadTables(Storage& storage, const std::string& checkpoint_dir,
                            const pb::Manifest& manifest, int owner, int owners);

}  // namespace oarlock
