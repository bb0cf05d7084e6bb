// The entry that WriteParquet has in Arrow's module; see data/formats/parquet/module.h.
#pragma once

#include "data/results/result_writer.h"

namespace oarlock {

using ParquetCreator = decltype(&WriteParquet);

}  // namespace oarlock

extern "C" __attribute__((visibility("default"))) oarlock::ParquetCreator OarlockParquetWriter(
    const char* version);
