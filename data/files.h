// Which files a path, a folder or a glob stands for. docs/data.md has the rules.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "data/folders.h"
#include "data/lake_tables.h"

namespace oarlock {

// The files that `entry` stands for, each once and in name order: itself, all below a folder, or a
// glob's matches. Folders and wildcards pass over names that start with '.' or '_'. In a Delta Lake
// table they see only the files of its latest version.
//
// No file is a Mistake. So is whatever would make the list wrong: a folder that cannot be read or
// is still being written, or a table whose log Oarlock does not read.
StatusOr<std::vector<std::string>> ExpandFiles(const std::string& entry);

// The same for several entries. It looks at each folder and table once, which saves requests to S3,
// and so does not see later changes. Not thread-safe.
class FileFinder {
 public:
  FileFinder() = default;
  FileFinder(const FileFinder&) = delete;
  FileFinder& operator=(const FileFinder&) = delete;

  StatusOr<std::vector<std::string>> Expand(const std::string& entry);

 private:
  using Names = std::span<const std::string>;

  // Adds what `names`, the rest of an entry, stand for in `folder`.
  Status AddMatches(const std::string& folder, Names names);
  Status AddNamed(const std::string& folder, Names names);
  // `rest` is what the entry has after the name that matched.
  Status AddMatch(const std::string& path, NameKind kind, Names rest);
  Status AddFolder(const std::string& folder);
  // The folder's names, if it is whole. Of those in a table, none is hidden.
  StatusOr<TableView> Contents(const std::string& folder);

  Folders folders_;
  LakeTables tables_{&folders_};
  std::vector<std::string> files_;      // Of the entry at hand.
  std::vector<std::string> enclosing_;  // The real paths of the folders that AddFolder is in.
};

}  // namespace oarlock
