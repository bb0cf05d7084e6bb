// Publishing a set of files, such as an export, in a folder that others read.
//
// One small file, the manifest, names the files that count. The new files get a tag in their names,
// as in table0-5f3a09c1.keys, so that they can lie beside the old ones. Replacing the manifest then
// switches every reader from one whole set to the other.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "base/storage.h"

namespace oarlock {

// One such change, as Storage::UpdateFolder gives it. Write the new files in staging_folder(), and
// then call Lock and Commit. The other calls are for tidying up after Commit.
//
// It owns the staged files until Commit, and removes them if it is destroyed before. One thread at
// a time may call it. After any failure, and after a kill at any moment, the folder's manifest is
// the old one or the new one, and all the files that it names are there.
class FolderUpdate {
 public:
  static constexpr const char* kManifest = "manifest";
  static constexpr const char* kLock = ".lock";  // An update may leave this file in the folder.

  virtual ~FolderUpdate() = default;

  const std::string& folder() const { return folder_; }
  const std::string& staging_folder() const { return staging_folder_; }
  // Each new file must have this in its name. It is a dash and 8 hex digits, or it is empty if no
  // other set can lie beside this one.
  const std::string& name_tag() const { return name_tag_; }
  // Whether the folder had a manifest when the update began.
  bool replaces_a_set() const { return replaces_a_set_; }

  // Keeps other updates from committing, where the storage has locks, until this one is destroyed.
  virtual Status Lock() = 0;
  // Puts the staged `files` in the folder, and then the manifest. This and Lock give kAlreadyExists
  // if another update is in the way.
  virtual Status Commit(const std::set<std::string>& files, std::string_view manifest) = 0;

  // These take names in the folder. Whatever has `new_name` is replaced in one step.
  virtual Status Copy(const std::string& name, const std::string& new_name) = 0;
  virtual Status Rename(const std::string& name, const std::string& new_name) = 0;
  // Whether a reader or another update may still need a file that the manifest does not name.
  virtual bool IsInUse(const std::string& name) = 0;
  // Makes the changes so far survive a power cut.
  virtual Status Sync() = 0;

 protected:
  FolderUpdate(std::string folder, std::string staging_folder, bool replaces_a_set, bool needs_tag);

 private:
  std::string folder_;
  std::string staging_folder_;
  std::string name_tag_;
  bool replaces_a_set_;
};

// For a local folder. It stages in a hidden folder beside `folder`, and needs nothing but rename
// and link, which NFS has too. A first set appears together with its folder, and has no tag.
StatusOr<std::unique_ptr<FolderUpdate>> UpdateByRenaming(const std::string& folder);

// For a storage with no rename and no locks. It stages in `folder` itself, so a killed update
// leaves tagged files there. Of two updates that overlap, the second to commit is refused. If they
// commit at the same moment, both may succeed, and the folder then holds one of the two sets.
StatusOr<std::unique_ptr<FolderUpdate>> UpdateInPlace(Storage* storage, const std::string& folder);

}  // namespace oarlock
