// A sample of the columns that a job reads, from all over its training files.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/features/side_table.h"
#include "data/formats/sample.h"
#include "job/job_file.h"

namespace oarlock {

struct ColumnSample {
  // By name. A side table's columns have that table's rows, and not those of the files.
  std::map<std::string, std::vector<SampleCell>> columns;
  size_t rows = 0;                   // Of the files.
  bool is_whole = true;              // They have no other rows.
  bool has_locale = false;           // Some are delimited text, whose decimal mark may be a comma.
  bool has_other_delimiter = false;  // Than a comma.

  // Empty if none was sampled.
  const std::vector<SampleCell>& Of(const std::string& name) const;
  void AddSideTable(const pb::Join& join, const SideTable& table);
};

// It leaves out a file that is wrong, since whoever reads that for the job will tell.
StatusOr<ColumnSample> SampleColumns(Storage& storage, const JobContext& context,
                                     const pb::DataConfig& data);

}  // namespace oarlock
