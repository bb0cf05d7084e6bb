// Tells a job's training files from others, by their paths and by their content.
#pragma once

#include <string>
#include <vector>

#include "insight/row_sample.h"
#include "proto/checkpoint.pb.h"
#include "proto/export.pb.h"

namespace oarlock {

// A Mistake unless `file` still has the rows that the job of `manifest` indexed.
Status CheckUnchanged(Storage& storage, const pb::Manifest& manifest, const pb::DataFile& file);

// A warning if the sample has files that the model at `address` was trained on, or copies of them,
// and else nothing. `model` is what was opened there. For an export, it asks the job's folder that
// the export names, and finds nothing if that is gone.
std::string TrainedRowsWarning(Storage& storage, const std::string& address,
                               const pb::Export& model, const RowSample& sample);

}  // namespace oarlock
