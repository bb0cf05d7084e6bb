#include "table/mapped_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/hash.h"

namespace oarlock {

MappedFile::MappedFile(std::string path, Descriptor fd, pb::ExportedFile desc, size_t bytes)
    : path_(std::move(path)),
      fd_(std::move(fd)),
      desc_(std::move(desc)),
      bytes_(bytes),
      is_verified_((bytes + kCheckedBlockBytes - 1) / kCheckedBlockBytes) {}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(const_cast<char*>(data_), bytes_);
}

StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(const std::string& dir,
                                                       const pb::ExportedFile& desc, size_t bytes) {
  OARLOCK_ASSIGN(const std::string path, PathOf(dir, desc));
  Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info{};
  if (!fd.valid() || fstat(fd.get(), &info) != 0) return SystemError("open", path);
  if (std::cmp_not_equal(info.st_size, bytes)) {
    return Error(StatusCode::kDataLoss, path, " has ", Count(info.st_size, "byte"), ", not ",
                 WithCommas(static_cast<int64_t>(bytes)));
  }
  // Without the lock, the file still outlasts one more export.
  flock(fd.get(), LOCK_SH | LOCK_NB);
  std::unique_ptr<MappedFile> file(new MappedFile(path, std::move(fd), desc, bytes));
  if (!desc.block_checksums().empty() &&
      desc.block_checksums_size() != std::ssize(file->is_verified_)) {
    return Error(StatusCode::kDataLoss, "the manifest's checksums do not fit the size of ", path);
  }
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file->fd_.get(), 0);
  if (start == MAP_FAILED) return SystemError("map", path);
  file->data_ = static_cast<const char*>(start);
  return file;
}

Status MappedFile::ReadAt(size_t offset, size_t bytes, std::string& content) const {
  content.resize(std::min(bytes, bytes_ - offset));
  for (size_t done = 0; done < content.size();) {
    const ssize_t count =
        pread(fd_.get(), &content[done], content.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) return Damaged();
    if (count < 0 && errno != EINTR) return SystemError("read", path_);
    done += std::max<ssize_t>(count, 0);
  }
  return OkStatus();
}

StatusOr<std::string> MappedFile::Peek(size_t bytes) const {
  std::string start;
  OARLOCK_TRY(ReadAt(0, bytes, start));
  return start;
}

Status MappedFile::VerifyBlocks(size_t first, size_t last) const {
  std::string content;
  for (size_t block = first; block <= last; ++block) {
    if (is_verified_[block].load(std::memory_order_relaxed)) continue;
    OARLOCK_TRY(ReadAt(block * kCheckedBlockBytes, kCheckedBlockBytes, content));
    if (Hash64(content) != desc_.block_checksums(static_cast<int>(block))) return Damaged();
    is_verified_[block].store(true, std::memory_order_relaxed);
  }
  return OkStatus();
}

Status MappedFile::VerifyByOneChecksum() const {
  if (is_verified_.back()) return OkStatus();
  XXH3_state_t hash;
  XXH3_64bits_reset(&hash);
  std::string content;
  for (size_t offset = 0; offset < bytes_; offset += content.size()) {
    OARLOCK_TRY(ReadAt(offset, kCheckedBlockBytes, content));
    XXH3_64bits_update(&hash, content.data(), content.size());
  }
  if (XXH3_64bits_digest(&hash) != desc_.checksum()) return Damaged();
  for (std::atomic<bool>& is_verified : is_verified_) is_verified = true;
  return OkStatus();
}

Status MappedFile::VerifyAll() const {
  return desc_.block_checksums().empty() ? VerifyByOneChecksum()
                                         : VerifyBlocks(0, is_verified_.size() - 1);
}

Status MappedFile::Damaged() const {
  return Error(StatusCode::kDataLoss, path_,
               " is damaged: its checksum does not match; copy or export the model again");
}

}  // namespace oarlock
