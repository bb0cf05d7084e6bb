// Files and folders of this machine, for LocalStorage and for what needs a descriptor or rights.
#pragma once

#include <string>

#include "base/descriptor.h"
#include "base/storage.h"

namespace oarlock {

// Owns an open descriptor, and keeps the contracts of FileReader and FileWriter as far as the
// descriptor's mode allows. Errors name `path`.
class LocalFile final : public FileReader, public FileWriter {
 public:
  LocalFile(Descriptor fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  int descriptor() const { return fd_.get(); }

  StatusOr<size_t> ReadAt(int64_t offset, std::span<char> buffer) override;
  void ReadAhead(int64_t offset, int64_t bytes) override;
  Status Append(std::string_view bytes) override;
  Status Sync() override;
  void BypassCache(bool on) override;
  // Gives the failure of an earlier write, which a network file system may report only when a
  // descriptor of the file is closed. The file stays open.
  Status CheckClose();

 private:
  Descriptor fd_;
  std::string path_;
  bool is_direct_ = false;
};

// Makes the folder and those above it, so that they survive a power cut.
Status MakeFolders(const std::string& folder);

// Makes the names in the folder survive a power cut.
Status SyncFolder(const std::string& folder);

// Moves a file, or a folder, in one step. It replaces a file at `to`.
Status MoveFile(const std::string& from, const std::string& to);

}  // namespace oarlock
