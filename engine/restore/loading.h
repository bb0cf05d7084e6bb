// The state that a load task asks for: a checkpoint's, or else a new job's. That comes from the
// startup program, the parent, and the files that features start from.
#pragma once

#include "engine/restore/inheritance.h"
#include "proto/master.pb.h"
#include "table/tablet_map.h"

namespace oarlock {

StatusOr<DenseState> DenseOfTask(const OpRegistry& ops, const ModelPlan& plan, Storage& storage,
                                 const pb::LoadTask& task);

// The tables have only the rows of `tablets`.
StatusOr<Tables> TablesOfTask(const OpRegistry& ops, Storage& storage, const pb::LoadTask& task,
                              const TabletSet& tablets);

}  // namespace oarlock
