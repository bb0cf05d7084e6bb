// Delimited text in any dialect, with a header or with data.columns.
#pragma once

#include "data/formats/format.h"

namespace oarlock {

const DataFormat& CsvFormat();

}  // namespace oarlock
