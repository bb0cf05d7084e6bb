// Table formats that keep overwritten, deleted or uncommitted rows in their folders, so that a
// plain listing is not the table.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "data/files/folders.h"

namespace oarlock {

// The part of a Delta Lake table that lies in one folder.
struct TableView {
  std::string root;  // The table's own folder.
  Listing listing;   // As if the table's latest version were all that is there.
};

// Reads each table's log once. Not thread-safe.
class LakeTables {
 public:
  // `folders` must outlive this object.
  explicit LakeTables(Folders* folders) : folders_(folders) {}

  // None unless `folder` is a table's, or lies below one. A table that Oarlock cannot read is a
  // Mistake that names its format.
  StatusOr<std::optional<TableView>> ViewOf(const std::string& folder);

 private:
  // Empty if there is no table.
  StatusOr<std::string> RootAbove(const std::string& folder);
  StatusOr<bool> OpenTableAt(const std::string& folder);

  Folders* folders_;
  std::map<std::string, std::string> roots_;            // By folder.
  std::map<std::string, std::set<std::string>> files_;  // By root.
};

}  // namespace oarlock
