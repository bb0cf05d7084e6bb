#include "base/any_storage.h"

#include <atomic>
#include <filesystem>

#include "base/file_mapping.h"
#include "base/folder_update.h"
#include "base/module.h"

namespace oarlock {
namespace {

bool IsRemote(std::string_view path) { return !SchemeOf(path).empty(); }

// A failure is not remembered, as a later caller may know the right folder.
StatusOr<Storage*> LoadS3(const std::string& library_folder) {
  constexpr Module kModule = {"S3 client", "liboarlock_s3.so", "OARLOCK_S3_MODULE",
                              "OarlockS3Module"};
  static std::atomic<Storage*> loaded = nullptr;
  if (loaded == nullptr) {
    OARLOCK_ASSIGN(loaded, kModule.Load<Storage*>(library_folder));
  }
  return loaded.load();
}

}  // namespace

std::string FullPath(const std::string& path, const std::string& folder) {
  namespace fs = std::filesystem;
  if (IsRemote(path)) return NormalPath(path);
  if (IsRemote(folder) && !path.starts_with('/')) return FullPath(Cat(folder, "/", path));
  std::error_code error;
  const fs::path whole = fs::absolute(fs::path(folder) / path, error);
  const fs::path parent = fs::weakly_canonical(whole.parent_path(), error);
  return (error ? whole : parent / whole.filename()).lexically_normal();
}

template <typename Result, typename... Rest>
Result AnyStorage::Forward(Result (Storage::*call)(const std::string&, Rest...),
                           const std::string& path, Rest... rest) {
  const StatusOr<Storage*> storage = IsRemote(path) ? LoadS3(library_folder_) : &local_;
  if (!storage.ok()) return Annotate(storage.status(), path);
  return ((*storage)->*call)(path, rest...);
}

StatusOr<FileInfo> AnyStorage::Stat(const std::string& path) {
  return Forward(&Storage::Stat, path);
}

StatusOr<std::unique_ptr<FileReader>> AnyStorage::Open(const std::string& path) {
  return Forward(&Storage::Open, path);
}

StatusOr<std::unique_ptr<FileWriter>> AnyStorage::Write(const std::string& path,
                                                        int64_t keep_bytes) {
  return Forward(&Storage::Write, path, keep_bytes);
}

Status AnyStorage::CreateIfAbsent(const std::string& path, std::string_view bytes) {
  return Forward(&Storage::CreateIfAbsent, path, bytes);
}

Status AnyStorage::Replace(const std::string& path, std::string_view bytes) {
  return Forward(&Storage::Replace, path, bytes);
}

StatusOr<std::vector<std::string>> AnyStorage::List(const std::string& folder) {
  return Forward(&Storage::List, folder);
}

Status AnyStorage::Remove(const std::string& path) { return Forward(&Storage::Remove, path); }

StorageTraits AnyStorage::TraitsOf(const std::string& path) {
  return IsRemote(path) ? kObjectStoreTraits : local_.TraitsOf(path);
}

StatusOr<std::string> AnyStorage::Resolve(const std::string& path) {
  return IsRemote(path) ? Storage::Resolve(path) : local_.Resolve(path);
}

bool AnyStorage::AreSame(const std::string& path, const std::string& other) {
  return IsRemote(path) ? Storage::AreSame(path, other) : local_.AreSame(path, other);
}

StatusOr<NameKind> AnyStorage::KindOf(const std::string& path) {
  return Forward(&Storage::KindOf, path);
}

StatusOr<Listing> AnyStorage::ListKinds(const std::string& folder) {
  return Forward(&Storage::ListKinds, folder);
}

StatusOr<std::unique_ptr<FileWriter>> AnyStorage::Overwrite(const std::string& path) {
  return Forward(&Storage::Overwrite, path);
}

StatusOr<std::unique_ptr<FolderUpdate>> AnyStorage::UpdateFolder(const std::string& folder) {
  return Forward(&Storage::UpdateFolder, folder);
}

StatusOr<std::unique_ptr<FileMapping>> AnyStorage::Map(const std::string& path) {
  return Forward(&Storage::Map, path);
}

}  // namespace oarlock
