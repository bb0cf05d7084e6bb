// The file that a join names, from which its side table is made.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/features/side_table.h"

namespace oarlock {

// The names of the file's columns, as NameKey gives them.
StatusOr<std::vector<std::string>> ColumnsOfSideFile(Storage& storage, const pb::Join& join);

struct BuiltSideTable {
  std::shared_ptr<const SideTable> table;
  std::vector<std::string> warnings;
};

// A row that does not fit the columns is a Mistake, and so is a key that comes again with other
// values. A number or a time that cannot be read counts as missing, within data.max_bad_rows.
StatusOr<BuiltSideTable> BuildSideTable(Storage& storage, const pb::DataConfig& data,
                                        const pb::Join& join);

}  // namespace oarlock
