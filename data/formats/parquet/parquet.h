// Parquet. A record is a packed row (data/formats/cells.h) of the wanted columns.
#pragma once

#include "data/formats/format.h"

namespace oarlock {

const DataFormat& ParquetFormat();

}  // namespace oarlock
