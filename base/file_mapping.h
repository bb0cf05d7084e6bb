#pragma once

#include <memory>
#include <string>

#include "base/local_file.h"

namespace oarlock {

// A whole file, mapped into memory for reading, as Storage::Map gives it. It owns the mapping and a
// descriptor, so it outlasts both its Storage and the file's name. Thread-safe.
class FileMapping {
 public:
  // It holds a shared lock on the file, where the file system has locks. IsMapped sees that lock.
  static StatusOr<std::unique_ptr<FileMapping>> OfLocalFile(const std::string& path);
  // Fetches the file into a nameless one in $TMPDIR, or else in /tmp, and maps that.
  static StatusOr<std::unique_ptr<FileMapping>> OfCopy(Storage& storage, const std::string& path);

  // Whether some process has mapped the local file. False where the file system has no locks.
  static bool IsMapped(const std::string& path);

  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping();

  // A disk that fails while these bytes are read ends the process.
  std::span<const char> bytes() const { return bytes_; }
  // The same bytes, through calls that return such a failure.
  FileReader& reader() { return file_; }

 private:
  FileMapping(Descriptor fd, const std::string& path) : file_(std::move(fd), path) {}
  Status MapAll(const std::string& path);

  LocalFile file_;
  std::span<char> bytes_;
};

}  // namespace oarlock
