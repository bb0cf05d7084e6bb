// A spool is a file's records, each in a frame of its own: a 32-bit length and a 64-bit line
// number. Only the index that was made with it can read it, and that has the version.
#pragma once

#include <memory>
#include <string>

#include "base/storage.h"
#include "data/formats/record.h"

namespace oarlock {

inline std::string SpoolDir(const std::string& job_dir) { return job_dir + "/spool"; }
Status EmptySpoolDir(Storage& storage, const std::string& spool_dir);

// It owns its file, and removes it unless Finish has succeeded. Not thread-safe. After an error it
// may only be destroyed.
class SpoolWriter {
 public:
  SpoolWriter(Storage* storage, std::string path) : storage_(storage), path_(std::move(path)) {}
  SpoolWriter(const SpoolWriter&) = delete;
  SpoolWriter& operator=(const SpoolWriter&) = delete;
  ~SpoolWriter();

  Status Append(const Record& record);
  Status Finish(bool sync);

  const std::string& path() const { return path_; }
  int64_t offset() const { return written_ + std::ssize(buffer_); }

 private:
  Status Flush();

  Storage* storage_;
  std::string path_;
  std::unique_ptr<FileWriter> file_;
  std::string buffer_;
  int64_t written_ = 0;
};

// None if `frames` do not start with a whole one.
std::optional<Record> TakeSpooled(std::string_view& frames);

// Of all a file's bytes.
StatusOr<uint64_t> FileChecksum(Storage& storage, const std::string& path,
                                const StillWanted& wanted = OkStatus);

}  // namespace oarlock
