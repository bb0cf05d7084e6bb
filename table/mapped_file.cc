#include "table/mapped_file.h"

#include <algorithm>

#include "base/hash.h"

namespace oarlock {

MappedFile::MappedFile(std::string path, std::unique_ptr<FileMapping> mapping,
                       pb::ExportedFile desc)
    : path_(std::move(path)),
      mapping_(std::move(mapping)),
      desc_(std::move(desc)),
      bytes_(mapping_->bytes().size()),
      data_(mapping_->bytes().data()),
      is_verified_((bytes_ + kCheckedBlockBytes - 1) / kCheckedBlockBytes) {}

StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(Storage& storage, const std::string& dir,
                                                       const pb::ExportedFile& desc, size_t bytes) {
  OARLOCK_ASSIGN(const std::string path, PathOf(dir, desc));
  OARLOCK_ASSIGN(std::unique_ptr<FileMapping> mapping, storage.Map(path));
  if (mapping->bytes().size() != bytes) {
    return Error(StatusCode::kDataLoss, path, " has ", Count(std::ssize(mapping->bytes()), "byte"),
                 ", not ", WithCommas(static_cast<int64_t>(bytes)));
  }
  std::unique_ptr<MappedFile> file(new MappedFile(path, std::move(mapping), desc));
  if (!desc.block_checksums().empty() &&
      desc.block_checksums_size() != std::ssize(file->is_verified_)) {
    return Error(StatusCode::kDataLoss, "the manifest's checksums do not fit the size of ", path);
  }
  return file;
}

Status MappedFile::ReadAt(size_t offset, size_t bytes, std::string& content) const {
  content.resize(std::min(bytes, bytes_ - offset));
  OARLOCK_ASSIGN(const size_t count,
                 mapping_->reader().ReadAt(static_cast<int64_t>(offset), content));
  return count == content.size() ? OkStatus() : Damaged();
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
