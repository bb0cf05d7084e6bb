// The numbers of a job's `piecewise` features, in a sample of its rows.
#pragma once

#include <vector>

#include "tuning/loaded_rows.h"

namespace oarlock {

// Rows that are loaded by the result have one of LoadedRows::numbers for each `piecewise` feature.
pb::DataConfig WithRawNumbers(pb::DataConfig data);

// The finite ones of such a column, in rising order.
std::vector<double> SortedNumbers(const LoadedRows& rows, size_t column);

// Gives boundaries to the `piecewise` features that have none.
void FitPiecewise(const LoadedRows& rows, pb::DataConfig& data);

}  // namespace oarlock
