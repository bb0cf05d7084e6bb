// Dropout, and ops that take statistics of their batch, in a job. Left alone, their results would
// depend on how threads and trainers split a batch.
#pragma once

#include "engine/plan/columns.h"
#include "kernels/registry.h"

namespace oarlock {

// Feeds each dropout its rows' seeds, and has each op that takes statistics give its lane's own.
Status BindTrainingOps(const OpRegistry& registry, pb::ProgramDesc& program,
                       ColumnBinding& columns);

// For a running statistic: appends what stands in for its gradient, which is the lane's statistic
// times `row_count`, and returns that variable.
StatusOr<std::string> AppendStatistic(const OpRegistry& registry, const std::string& parameter,
                                      const std::string& row_count, pb::BlockDesc& block);

// The forward program as evaluation and serving run it.
pb::ProgramDesc ForPrediction(pb::ProgramDesc program, const OpRegistry& registry = BuiltinOps());

}  // namespace oarlock
