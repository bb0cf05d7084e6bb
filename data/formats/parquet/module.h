// Arrow is in a library of its own, so that only jobs that use Parquet load it.
#pragma once

#include "data/formats/parquet/parquet_file.h"

namespace oarlock {

using ParquetOpener = decltype(&ParquetFile::Open);

}  // namespace oarlock

// The library's entry. Null unless it was built as release `version`, as the two sides share
// C++ types.
extern "C" __attribute__((visibility("default"))) oarlock::ParquetOpener OarlockParquetModule(
    const char* version);
