#include "base/storage.h"

#include <cerrno>
#include <system_error>

#include "base/file_mapping.h"
#include "base/folder_update.h"
#include "base/path.h"

namespace oarlock {
namespace {

class BufferedOverwriter final : public FileWriter {
 public:
  BufferedOverwriter(Storage* storage, std::string path)
      : storage_(storage), path_(std::move(path)) {}

  Status Append(std::string_view bytes) override {
    bytes_ += bytes;
    return OkStatus();
  }
  Status Sync() override { return storage_->Replace(path_, bytes_); }

 private:
  Storage* storage_;
  std::string path_;
  std::string bytes_;
};

}  // namespace

StorageTraits Storage::TraitsOf(const std::string& /*path*/) { return {}; }

StatusOr<std::string> Storage::Resolve(const std::string& path) { return NormalPath(path); }

bool Storage::AreSame(const std::string& path, const std::string& other) {
  return NormalPath(path) == NormalPath(other);
}

StatusOr<NameKind> Storage::KindOf(const std::string& path) {
  OARLOCK_ASSIGN(const Listing below, ListKinds(path + "/"));
  return KindOfKey(*this, path, !below.empty());
}

StatusOr<Listing> Storage::ListKinds(const std::string& folder) {
  OARLOCK_ASSIGN(const std::vector<std::string> names, List(folder.substr(0, folder.size() - 1)));
  Listing listing;
  for (const std::string& name : names) {
    const bool is_file = IsFile(folder + name);
    listing[name] = {.is_file = is_file, .is_folder = !is_file};
  }
  return listing;
}

StatusOr<std::unique_ptr<FileWriter>> Storage::Overwrite(const std::string& path) {
  return std::make_unique<BufferedOverwriter>(this, path);
}

StatusOr<std::unique_ptr<FolderUpdate>> Storage::UpdateFolder(const std::string& folder) {
  return UpdateInPlace(this, folder);
}

StatusOr<std::unique_ptr<FileMapping>> Storage::Map(const std::string& path) {
  return FileMapping::OfCopy(*this, path);
}

StatusOr<std::string> Storage::ReadAll(const std::string& path) {
  OARLOCK_ASSIGN(const auto reader, Open(path));
  std::string bytes;
  for (size_t chunk = size_t{1} << 14;; chunk *= 2) {
    const size_t offset = bytes.size();
    bytes.resize(offset + chunk);
    OARLOCK_ASSIGN(const size_t count,
                   reader->ReadAt(static_cast<int64_t>(offset), std::span(bytes).subspan(offset)));
    bytes.resize(offset + count);
    if (count < chunk) return bytes;
  }
}

std::string Storage::Normalize(const std::string& path) {
  return TraitsOf(path).is_mounted ? path : NormalPath(path);
}

StatusOr<NameKind> KindOfKey(Storage& storage, const std::string& path, bool is_folder) {
  const StatusOr<FileInfo> object = storage.Stat(path);
  // Rights to the keys below a name do not reach the name itself.
  const bool is_absent =
      absl::IsNotFound(object.status()) || (is_folder && absl::IsInvalidArgument(object.status()));
  OARLOCK_TRY(is_absent ? OkStatus() : object.status());
  // Some tools mark a folder with an empty object of the same name.
  return NameKind{.is_file = object.ok() && (object->bytes > 0 || !is_folder),
                  .is_folder = is_folder};
}

Status CopyFile(Storage& storage, const std::string& path, FileWriter& to) {
  OARLOCK_ASSIGN(const auto reader, storage.Open(path));
  std::string block(size_t{8} << 20, '\0');
  for (int64_t offset = 0;; offset += std::ssize(block)) {
    OARLOCK_ASSIGN(const size_t count, reader->ReadAt(offset, block));
    OARLOCK_TRY(to.Append({block.data(), count}));
    if (count < block.size()) return OkStatus();
  }
}

Status SystemError(std::string_view action, std::string_view path) {
  const int number = errno;
  StatusCode code = StatusCode::kInternal;
  if (number == ENOENT || number == ENOTDIR) code = StatusCode::kNotFound;
  if (number == EEXIST) code = StatusCode::kAlreadyExists;
  return Error(code, "cannot ", action, " ", path, ": ", std::generic_category().message(number));
}

}  // namespace oarlock
