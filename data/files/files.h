// Which files a path, a folder or a glob stands for. docs/reference/data.md has the rules.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/any_storage.h"
#include "data/files/folders.h"
#include "data/files/lake_tables.h"

namespace oarlock {

// FileFinder::NamesAnything, for a caller that has no other question.
bool NamesAnything(const std::string& entry);

// The one glob, for every storage. It looks at each folder and table once, which saves requests to
// S3, and so does not see later changes. Not thread-safe. It stays usable after a failure.
class FileFinder {
 public:
  FileFinder() : folders_(&any_storage_) {}
  // `storage` must outlive this object.
  explicit FileFinder(Storage* storage) : folders_(storage) {}
  FileFinder(const FileFinder&) = delete;
  FileFinder& operator=(const FileFinder&) = delete;

  // The files that `entry` stands for, each once and in name order: itself, all below a folder, or
  // a glob's matches. Folders and wildcards pass over names that start with '.' or '_', but `*.csv`
  // finds the file `_b.csv`. In a Delta Lake table they see only the files of its latest version.
  //
  // No file is a Mistake. So is whatever would make the list wrong: a folder that cannot be read or
  // is still being written, or a table whose log Oarlock does not read.
  StatusOr<std::vector<std::string>> Expand(const std::string& entry);

  // Whether `entry` stands for a file, or for a folder that Expand refuses.
  bool NamesAnything(const std::string& entry);

  // From now on, a folder that one of `exclusions` covers is no cause for a Mistake. Its files are
  // still listed, as far as they can be.
  void ForgiveFolders(std::vector<std::string> exclusions) { exclusions_ = std::move(exclusions); }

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
  // `status`, unless it is a Mistake and `folder` is excluded.
  Status Forgive(const std::string& folder, Status status);

  Storage& storage() const { return folders_.storage(); }

  AnyStorage any_storage_;
  std::vector<std::string> exclusions_;
  bool has_forgiven_ = false;
  Folders folders_;
  LakeTables tables_{&folders_};
  std::vector<std::string> files_;      // Of the entry at hand.
  std::vector<std::string> enclosing_;  // The real paths of the folders that AddFolder is in.
  bool is_past_wildcard_ = false;
};

}  // namespace oarlock
