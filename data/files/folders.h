// What folders hold, on this machine or in S3. A folder's path ends in a slash, or is empty for the
// working folder, so that a name can be appended to it.
#pragma once

#include <map>
#include <string>

#include "base/status.h"

namespace oarlock {

// What a name stands for, once links are followed. In S3 it can be both a file and a folder.
struct NameKind {
  bool is_file = false;
  bool is_folder = false;
  bool is_broken_link = false;

  bool exists() const { return is_file || is_folder || is_broken_link; }
};

// The folder with an empty name holds the S3 keys that go on with a second slash.
using Listing = std::map<std::string, NameKind>;

// Lists each folder once, and so does not see later changes. Not thread-safe.
class Folders {
 public:
  // Empty if there is no such folder, and a Mistake if it may not be read. The listing lasts as
  // long as this object.
  StatusOr<const Listing*> List(const std::string& folder);

  // Neither of these lists `folder`, which may be huge or closed to this user.
  StatusOr<NameKind> Find(const std::string& folder, const std::string& name);
  // For a look around the files that were asked for: what the user may not see counts as absent.
  StatusOr<bool> Shows(const std::string& folder, const std::string& subfolder);

 private:
  std::map<std::string, Listing> listings_;
};

// One spelling for each file or folder. S3 keys stay as they are: `a//b` is not `a/b`.
std::string RealPath(const std::string& path);
// Of a folder, with the slash at its end.
std::string RealFolder(const std::string& folder);

// The folder that holds a file or folder. Empty for the top of a file system or of a bucket.
std::string ParentFolder(const std::string& path);

}  // namespace oarlock
