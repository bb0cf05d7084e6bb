// The state that a load task asks for: a checkpoint's, or else a new job's. That comes from the
// startup program, the parent, and the files that features start from.
#pragma once

#include "engine/restore/inheritance.h"
#include "proto/master.pb.h"

namespace oarlock {

StatusOr<DenseState> DenseOfTask(const OpRegistry& ops, const ModelPlan& plan, Storage& storage,
                                 const pb::LoadTask& task);

// The share of the pserver of rank `owner`.
StatusOr<Tables> TablesOfTask(const OpRegistry& ops, Storage& storage, const pb::LoadTask& task,
                              int owner);

}  // namespace oarlock
