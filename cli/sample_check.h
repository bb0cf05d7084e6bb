#pragma once

#include "base/thread_pool.h"
#include "cli/commands.h"
#include "inference/predictor.h"
#include "insight/row_sample.h"

namespace oarlock {

// Holds a sample to the InputCheck that `eval` holds whole files to, and tells of its bad rows.
Status CheckSample(const Predictor& predictor, const RowSample& sample, const ScoreOptions& options,
                   ThreadPool& pool);

}  // namespace oarlock
