// Arrow is in a library of its own, so that only jobs that use Parquet load it.
#pragma once

#include "data/formats/parquet/parquet_file.h"
#include "data/results/result_writer.h"

namespace oarlock {

using ParquetOpener = decltype(&ParquetFile::Open);
using ParquetCreator = decltype(&WriteParquet);

}  // namespace oarlock

// The library's entries. Null unless it was built as release `version`, as the two sides share
// C++ types.
extern "C" __attribute__((visibility("default"))) oarlock::ParquetOpener OarlockParquetModule(
    const char* version);
extern "C" __attribute__((visibility("default"))) oarlock::ParquetCreator OarlockParquetWriter(
    const char* version);
