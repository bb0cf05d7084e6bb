#pragma once

#include "inference/export.h"

namespace oarlock {

// Gives the model the side tables of `options` in place of its own. It must have an origin.
Status ReplaceSideTables(Storage& storage, const ExportOptions& options, StoredModel& model);

}  // namespace oarlock
