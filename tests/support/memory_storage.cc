#include "tests/support/memory_storage.h"

#include <algorithm>
#include <set>

namespace oarlock {

struct MemoryStorage::File {
  std::string bytes;
  int64_t number = 0;
};

class MemoryStorage::Handle final : public FileReader, public FileWriter {
 public:
  explicit Handle(std::shared_ptr<File> file) : file_(std::move(file)) {}

  StatusOr<size_t> ReadAt(int64_t offset, std::span<char> buffer) override {
    return file_->bytes.copy(buffer.data(), buffer.size(),
                             std::min<size_t>(offset, file_->bytes.size()));
  }
  Status Append(std::string_view bytes) override {
    file_->bytes += bytes;
    return OkStatus();
  }
  Status Sync() override { return OkStatus(); }

 private:
  std::shared_ptr<File> file_;
};

StatusOr<FileInfo> MemoryStorage::Stat(const std::string& path) {
  if (!files_.contains(path)) return Error(StatusCode::kNotFound, "there is no file ", path);
  const File& file = *files_[path];
  return FileInfo{std::ssize(file.bytes), Cat(file.number, " ", file.bytes.size()), file.number};
}

StatusOr<std::unique_ptr<FileReader>> MemoryStorage::Open(const std::string& path) {
  OARLOCK_TRY(Stat(path).status());
  return std::make_unique<Handle>(files_[path]);
}

StatusOr<std::unique_ptr<FileWriter>> MemoryStorage::Write(const std::string& path,
                                                           int64_t keep_bytes) {
  OARLOCK_TRY(
      Replace(path, files_.contains(path) ? files_[path]->bytes.substr(0, keep_bytes) : ""));
  return std::make_unique<Handle>(files_[path]);
}

Status MemoryStorage::CreateIfAbsent(const std::string& path, std::string_view bytes) {
  return files_.contains(path) ? absl::AlreadyExistsError(path) : Replace(path, bytes);
}

Status MemoryStorage::Replace(const std::string& path, std::string_view bytes) {
  files_[path] = std::make_shared<File>(File{std::string(bytes), ++files_made_});
  return OkStatus();
}

StatusOr<std::vector<std::string>> MemoryStorage::List(const std::string& folder) {
  const std::string prefix = folder + "/";
  std::set<std::string> names;
  for (const auto& [path, file] : files_) {
    if (path.starts_with(prefix))
      names.insert(path.substr(prefix.size(), path.find('/', prefix.size()) - prefix.size()));
  }
  return std::vector(names.begin(), names.end());
}

Status MemoryStorage::Remove(const std::string& path) {
  files_.erase(path);
  return OkStatus();
}

}  // namespace oarlock
