#pragma once

#include "tuning/loaded_rows.h"

namespace oarlock {

// Adds the features that tuning/cross_search.h finds for the first label, among the categories with
// one value a row and the `piecewise` numbers. `rows` were loaded by WithRawNumbers(data), and
// `data` is fitted.
void FindFeatures(const LoadedRows& rows, pb::DataConfig& data);

}  // namespace oarlock
