// The two halves of OpenRecords, for a reader that needs more of a file than its records.
#pragma once

#include "data/formats/layout.h"
#include "data/formats/parquet/parquet_file.h"

namespace oarlock {

// A Mistake unless it still has the layout's columns.
StatusOr<std::unique_ptr<ParquetFile>> OpenParquet(Storage& storage, const std::string& path,
                                                   const Layout& layout);

// For any other format. `input` is at the file's start.
StatusOr<std::unique_ptr<RecordSource>> RecordsOf(Input input, const std::string& path,
                                                  const Layout& layout);

}  // namespace oarlock
