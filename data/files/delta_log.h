// The log of a Delta Lake table, which says which of the files in its folder hold its rows.
#pragma once

#include <set>
#include <string>

#include "base/storage.h"
#include "data/files/folders.h"

namespace oarlock {

inline constexpr const char* kDeltaLogFolder = "_delta_log";

// The files of the table's latest version, by their paths from its folder `root`. A Mistake if the
// log is not whole, or if reading those files as plain Parquet would give other rows than the table
// has. The caller adds the name of the table.
StatusOr<std::set<std::string>> ReadDeltaLog(Storage& storage, Folders& folders,
                                             const std::string& root);

}  // namespace oarlock
