#include "data/formats/spool.h"

#include <array>
#include <cstring>

#include "base/hash.h"

namespace oarlock {
namespace {

constexpr size_t kHeaderBytes = sizeof(uint32_t) + sizeof(int64_t);
constexpr size_t kBlockBytes = size_t{256} << 10;

}  // namespace

Status EmptySpoolDir(Storage& storage, const std::string& spool_dir) {
  OARLOCK_ASSIGN(const std::vector<std::string> names, storage.List(spool_dir));
  for (const std::string& name : names) {
    // The folder may have been there before the job.
    if (!name.starts_with("rows-") && !name.starts_with("index-")) continue;
    OARLOCK_TRY(storage.Remove(Cat(spool_dir, "/", name)));
  }
  return OkStatus();
}

SpoolWriter::~SpoolWriter() {
  if (file_ != nullptr) storage_->Remove(path_).IgnoreError();
}

Status SpoolWriter::Append(const Record& record) {
  const auto length = static_cast<uint32_t>(record.text.size());
  std::array<char, kHeaderBytes> header{};
  std::memcpy(header.data(), &length, sizeof(length));
  std::memcpy(header.data() + sizeof(length), &record.line, sizeof(record.line));
  buffer_.append(header.data(), header.size()).append(record.text);
  return buffer_.size() < kBlockBytes ? OkStatus() : Flush();
}

Status SpoolWriter::Flush() {
  if (file_ == nullptr) {
    OARLOCK_ASSIGN(file_, storage_->Write(path_, 0));
  }
  OARLOCK_TRY(file_->Append(buffer_));
  written_ += std::ssize(buffer_);
  buffer_.clear();
  return OkStatus();
}

Status SpoolWriter::Finish(bool sync) {
  OARLOCK_TRY(Flush());
  OARLOCK_TRY(sync ? file_->Sync() : OkStatus());
  file_.reset();
  return OkStatus();
}

std::optional<Record> TakeSpooled(std::string_view& frames) {
  if (frames.size() < kHeaderBytes) return {};
  uint32_t length = 0;
  Record record;
  std::memcpy(&length, frames.data(), sizeof(length));
  std::memcpy(&record.line, frames.data() + sizeof(length), sizeof(record.line));
  if (length > frames.size() - kHeaderBytes) return {};
  record.text = frames.substr(kHeaderBytes, length);
  frames.remove_prefix(kHeaderBytes + length);
  return record;
}

StatusOr<uint64_t> FileChecksum(Storage& storage, const std::string& path,
                                const StillWanted& wanted) {
  OARLOCK_ASSIGN(const auto file, storage.Open(path));
  std::string block(kBlockBytes, '\0');
  uint64_t checksum = 0;
  for (int64_t offset = 0;; offset += std::ssize(block)) {
    OARLOCK_TRY(wanted());
    OARLOCK_ASSIGN(const size_t count, file->ReadAt(offset, block));
    checksum = Hash64({block.data(), count}, checksum);
    if (count < block.size()) return checksum;
  }
}

}  // namespace oarlock
