// The copies of its side tables that a job keeps among its checkpoints' parts.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/store.h"
#include "data/features/side_table.h"

namespace oarlock {

std::vector<std::string> SidePartPaths(const std::string& checkpoint_dir,
                                       const pb::Manifest& manifest);

inline StatusOr<SideTables> ReadSideParts(Storage& storage, const std::string& checkpoint_dir,
                                          const pb::Manifest& manifest,
                                          const SideTables& known = {}) {
  return SideTables::Read(storage, manifest.job().data(), SidePartPaths(checkpoint_dir, manifest),
                          known);
}

// Has `manifest` list a whole part for each of its job's joins. One that it lacks, or that is
// damaged, is made from the join's file. `store` must have a claim.
Status StoreSideParts(Storage& storage, const CheckpointStore& store, pb::Manifest& manifest);

}  // namespace oarlock
