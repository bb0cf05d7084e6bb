// Where a command's named columns go.
#pragma once

#include "cli/earlier_result.h"
#include "data/results/result_writer.h"

namespace oarlock {

inline bool IsParquetName(const std::string& path) { return FoldCase(path).ends_with(".parquet"); }

// Refuses what can be told from the name alone, and the place of any of `inputs`.
Status CheckResultPath(const std::string& path, const std::vector<std::string>& inputs);

// TSV on standard output if `path` is empty. A file appears only when the writer is finished. It
// may replace an earlier result, and no other file.
StatusOr<std::unique_ptr<ResultWriter>> OpenResults(const std::string& path, ResultColumns columns,
                                                    bool has_header = true,
                                                    const ModelColumns& model = {});

// For a run that had no rows at all, before it finishes its writer. Refuses a result that has some.
Status CheckLosesNoRows(const std::string& path, const ResultColumns& columns,
                        bool has_header = true);

}  // namespace oarlock
