#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/storage.h"

namespace oarlock {

// Files in memory, under keys as in an object store. Each write is one nanosecond after the last.
// Not thread-safe.
class MemoryStorage final : public Storage {
 public:
  StatusOr<FileInfo> Stat(const std::string& path) override;
  StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path) override;
  StatusOr<std::unique_ptr<FileWriter>> Write(const std::string& path, int64_t keep_bytes) override;
  Status CreateIfAbsent(const std::string& path, std::string_view bytes) override;
  Status Replace(const std::string& path, std::string_view bytes) override;
  StatusOr<std::vector<std::string>> List(const std::string& folder) override;
  Status Remove(const std::string& path) override;

 private:
  struct File;
  class Handle;

  std::map<std::string, std::shared_ptr<File>> files_;
  int64_t files_made_ = 0;
};

}  // namespace oarlock
