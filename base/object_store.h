#pragma once

#include <map>
#include <set>

#include "base/storage.h"

namespace oarlock {

// What follows a prefix in the keys that have it. A name may be in both lists, and may be empty.
struct ObjectListing {
  std::map<std::string, int64_t> object_bytes;  // Of those with no further slash.
  std::set<std::string> folders;                // Of the others, up to that slash.
};

// The storage of s3:// addresses, where each question is a request.
class ObjectStore : public Storage {
 public:
  // `prefix` is an address that ends in a slash. It is taken as it is written.
  virtual StatusOr<ObjectListing> ListPrefix(const std::string& prefix) = 0;
  // As Write with nothing kept, but an earlier object stays whole until Sync replaces it.
  virtual StatusOr<std::unique_ptr<FileWriter>> Overwrite(const std::string& path) = 0;
};

// Loads the client at the first call. An error names `address`.
StatusOr<ObjectStore*> ObjectStoreOf(const std::string& address);

}  // namespace oarlock
