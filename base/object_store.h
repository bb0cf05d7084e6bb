#pragma once

#include <map>

#include "base/storage.h"

namespace oarlock {

// The storage of s3:// addresses, where each question is a request.
class ObjectStore : public Storage {
 public:
  // As List, with whether each name is a folder's. One that an object has too counts as that.
  virtual StatusOr<std::map<std::string, bool>> ListEntries(const std::string& folder) = 0;
};

// Loads the client at the first call. An error names `address`.
StatusOr<ObjectStore*> ObjectStoreOf(const std::string& address);

}  // namespace oarlock
