// Arrow is in a library of its own, so that only jobs that read Parquet load it.
#pragma once

#include "data/parquet.h"

namespace oarlock {

using ParquetOpener = decltype(&ParquetFile::Open);

}  // namespace oarlock

// The library's one entry. Null unless it was built as release `version`, as the two sides share
// C++ types.
extern "C" __attribute__((visibility("default"))) oarlock::ParquetOpener OarlockParquetModule(
    const char* version);
