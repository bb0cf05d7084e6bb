#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "table/exported_file.h"

namespace oarlock {

// A file of an export, mapped into memory, whose blocks are each verified once. Thread-safe.
//
// It holds a shared lock on the file, where the file system has locks. That tells an export which
// replaces this one not to remove the file.
class MappedFile {
 public:
  // Reads nothing. kDataLoss unless the file has `bytes`, which are at least 1.
  static StatusOr<std::unique_ptr<MappedFile>> Open(const std::string& dir,
                                                    const pb::ExportedFile& desc, size_t bytes);
  ~MappedFile();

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
  MappedFile(std::string path, Descriptor fd, pb::ExportedFile desc, size_t bytes);

  // Through the descriptor, as a read of the mapping that fails would end the process.
  Status ReadAt(size_t offset, size_t bytes, std::string& content) const;
  Status VerifyBlocks(size_t first, size_t last) const;
  Status VerifyByOneChecksum() const;
  Status Damaged() const;

  std::string path_;
  Descriptor fd_;
  pb::ExportedFile desc_;
  size_t bytes_;
  const char* data_ = nullptr;
  mutable std::vector<std::atomic<bool>> is_verified_;  // By block.
};

}  // namespace oarlock
