// What folders hold, in any storage. A folder's path ends in a slash, or is empty for the
// working folder, so that a name can be appended to it.
#pragma once

#include <map>
#include <string>

#include "base/storage.h"

namespace oarlock {

// Remembers each listing that it has asked the storage for, and so does not see later changes. A
// failure is not remembered. Not thread-safe.
class Folders {
 public:
  // `storage` must outlive this object.
  explicit Folders(Storage* storage) : storage_(storage) {}

  Storage& storage() const { return *storage_; }

  // Empty if there is no such folder, and a Mistake if it may not be read. The listing lasts as
  // long as this object.
  StatusOr<const Listing*> List(const std::string& folder);

  // Neither of these lists `folder`, which may be huge or closed to this user.
  StatusOr<NameKind> Find(const std::string& folder, const std::string& name);
  // For a look around the files that were asked for: what the user may not see counts as absent.
  StatusOr<bool> Shows(const std::string& folder, const std::string& subfolder);

 private:
  Storage* storage_;
  std::map<std::string, Listing> listings_;
};

// One spelling for each file or folder that a listing has shown. Unlike Storage::Resolve, it leaves
// a key as it is, because `a//b` and `a/b` are two objects.
std::string RealPath(Storage& storage, const std::string& path);
std::string RealPath(const std::string& path);
// Of a folder, with the slash at its end.
std::string RealFolder(Storage& storage, const std::string& folder);

// The folder that holds a file or folder. Empty for the top of a file system or of a bucket.
std::string ParentFolder(const std::string& path);

}  // namespace oarlock
