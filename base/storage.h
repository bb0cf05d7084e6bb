// Files behind one interface, so that a test can fail writes and an object store can stand in.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace oarlock {

struct FileInfo {
  int64_t bytes = 0;
  // Differs after any write to the file. It may also differ when the content does not.
  std::string stamp;
};

class FileReader {
 public:
  virtual ~FileReader() = default;
  // Fills `buffer`, or as much of it as the file holds, and returns the count. Thread-safe.
  virtual StatusOr<size_t> ReadAt(int64_t offset, std::span<char> buffer) = 0;
};

class FileWriter {
 public:
  virtual ~FileWriter() = default;
  virtual Status Append(std::string_view bytes) = 0;
  // Makes the file's name and all that was appended survive a power cut.
  virtual Status Sync() = 0;
};

// Thread-safe. A missing file is kNotFound. Writing makes the folders it needs.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual StatusOr<FileInfo> Stat(const std::string& path) = 0;
  virtual StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path) = 0;
  // Keeps at most the first `keep_bytes` of an existing file, and appends after them.
  virtual StatusOr<std::unique_ptr<FileWriter>> Write(const std::string& path,
                                                      int64_t keep_bytes) = 0;
  // The file appears whole and synced, or not at all. kAlreadyExists if another writer won.
  virtual Status CreateIfAbsent(const std::string& path, std::string_view bytes) = 0;
  // Readers see the old content or the new, never a mixture. Not synced.
  virtual Status Replace(const std::string& path, std::string_view bytes) = 0;
  // The sorted names in `folder`; none if it does not exist.
  virtual StatusOr<std::vector<std::string>> List(const std::string& folder) = 0;
  // Removing a missing file is no error.
  virtual Status Remove(const std::string& path) = 0;

  StatusOr<std::string> ReadAll(const std::string& path);
};

class LocalStorage final : public Storage {
 public:
  StatusOr<FileInfo> Stat(const std::string& path) override;
  StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path) override;
  StatusOr<std::unique_ptr<FileWriter>> Write(const std::string& path, int64_t keep_bytes) override;
  Status CreateIfAbsent(const std::string& path, std::string_view bytes) override;
  Status Replace(const std::string& path, std::string_view bytes) override;
  StatusOr<std::vector<std::string>> List(const std::string& folder) override;
  Status Remove(const std::string& path) override;
};

// Makes the names in a local folder survive a power cut.
Status SyncFolder(const std::string& folder);

// The error in errno, as "cannot `action` `path`: reason".
Status SystemError(std::string_view action, std::string_view path);

}  // namespace oarlock
