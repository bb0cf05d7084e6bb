// What a user means by a feature: a column, with all that the model makes of it.
#pragma once

#include <string>
#include <vector>

#include "proto/job.pb.h"

namespace oarlock {

struct SourceColumn {
  std::string name;
  std::string side_table;             // Empty for one of the rows' own columns.
  std::vector<std::string> features;  // Those that read it, crosses included, sorted by name.
};

// Sorted by name. A column that is only a side table's key is read by no feature, and is left out.
std::vector<SourceColumn> SourceColumnsOf(const pb::DataConfig& recipe);

}  // namespace oarlock
