// Where a job's columns lie in one text file, found from the file's first lines.
#pragma once

#include <string>
#include <vector>

#include "base/storage.h"
#include "data/records.h"
#include "proto/job.pb.h"

namespace oarlock {

enum class Labels : uint8_t { kRequired, kIgnored };

struct Layout {
  Dialect dialect;
  int64_t offset = 0;  // Of the first row.
  int64_t line = 1;
  size_t cells = 0;
  // Cell positions: of the label (-1 if ignored), and of each feature in the job's order.
  int label = -1;
  std::vector<int> dense;
  std::vector<int> sparse;
};

// A file with no rows has a layout too. A missing file or column is a Mistake.
StatusOr<Layout> FindLayout(Storage& storage, const std::string& path, const pb::DataConfig& data,
                            Labels labels);

// "criteo" or "csv"; empty for a file with no rows.
StatusOr<std::string> DetectFormat(Storage& storage, const std::string& path);

// label, i1 to i13, c1 to c26.
std::vector<std::string> CriteoColumns();
inline constexpr int kCriteoDenseColumns = 13;

}  // namespace oarlock
