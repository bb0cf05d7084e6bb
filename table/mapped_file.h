#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "base/file_mapping.h"
#include "table/exported_file.h"

namespace oarlock {

// A file of an export, mapped into memory, whose blocks are each verified once. It owns the
// mapping. Thread-safe. A damaged block fails every call that needs it, and no other.
class MappedFile {
 public:
  // Verifies nothing. kDataLoss unless the file has `bytes`, which are at least 1.
  static StatusOr<std::unique_ptr<MappedFile>> Open(Storage& storage, const std::string& dir,
                                                    const pb::ExportedFile& desc, size_t bytes);

  const std::string& path() const { return path_; }
  // Read only what has been verified.
  const char* data() const { return data_; }

  // Up to the first `bytes`, unverified.
  StatusOr<std::string> Peek(size_t bytes) const;

  // Of `bytes`, at least 1, from `start` within data(). kDataLoss, with the file's path, at every
  // call that needs a damaged block. A file with no block checksums needs VerifyAll first.
  Status Verify(const void* start, size_t bytes) const {
    const size_t offset = static_cast<const char*>(start) - data_;
    const size_t first = offset / kCheckedBlockBytes;
    const size_t last = (offset + bytes - 1) / kCheckedBlockBytes;
    if (first == last && is_verified_[first].load(std::memory_order_relaxed)) [[likely]]
      return OkStatus();
    return VerifyBlocks(first, last);
  }
  Status VerifyAll() const;

 private:
  MappedFile(std::string path, std::unique_ptr<FileMapping> mapping, pb::ExportedFile desc);

  // Not through data(), where a read that fails would end the process.
  Status ReadAt(size_t offset, size_t bytes, std::string& content) const;
  Status VerifyBlocks(size_t first, size_t last) const;
  Status VerifyByOneChecksum() const;
  Status Damaged() const;

  std::string path_;
  std::unique_ptr<FileMapping> mapping_;
  pb::ExportedFile desc_;
  size_t bytes_;
  const char* data_;
  mutable std::vector<std::atomic<bool>> is_verified_;  // By block.
};

}  // namespace oarlock
