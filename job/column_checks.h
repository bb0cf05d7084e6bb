// The checks that `oarlock init` makes of a column, for a job that somebody wrote. What would spoil
// the model is a Mistake, and what may be meant is a warning.
#pragma once

#include "job/column_sample.h"

namespace oarlock {

// It passes over the features of `parent`, which may be null.
Status CheckColumns(const ColumnSample& sample, const JobContext& context,
                    const pb::DataConfig* parent, const pb::DataConfig& data);

Status CheckKeysAreFound(const ColumnSample& sample, const JobContext& context,
                         const pb::DataConfig& data, const pb::Join& join, const SideTable& table);

}  // namespace oarlock
