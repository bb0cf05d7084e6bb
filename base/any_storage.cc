#include "base/any_storage.h"

#include <filesystem>

#include "base/module.h"
#include "base/object_store.h"

namespace oarlock {

std::string FullPath(const std::string& path, const std::string& folder) {
  namespace fs = std::filesystem;
  constexpr size_t kSchemeBytes = 5;
  if (IsRemote(path)) {
    std::string rest = fs::path(path.substr(kSchemeBytes)).lexically_normal();
    if (rest.ends_with('/')) rest.pop_back();
    return "s3://" + rest;
  }
  if (IsRemote(folder) && !path.starts_with('/')) return FullPath(Cat(folder, "/", path));
  std::error_code error;
  const fs::path whole = fs::absolute(fs::path(folder) / path, error);
  const fs::path parent = fs::weakly_canonical(whole.parent_path(), error);
  return (error ? whole : parent / whole.filename()).lexically_normal();
}

StatusOr<ObjectStore*> ObjectStoreOf(const std::string& address) {
  constexpr Module kModule = {"S3 client", "liboarlock_s3.so", "OARLOCK_S3_MODULE",
                              "OarlockS3Module"};
  static const StatusOr<ObjectStore*> objects = kModule.Load<ObjectStore*>();
  OARLOCK_TRY(Annotate(objects.status(), address));
  return objects;
}

StatusOr<Storage*> AnyStorage::Of(const std::string& path) {
  if (!IsRemote(path)) return &local_;
  return ObjectStoreOf(path);
}

StatusOr<FileInfo> AnyStorage::Stat(const std::string& path) {
  OARLOCK_ASSIGN(Storage * storage, Of(path));
  return storage->Stat(path);
}

StatusOr<std::unique_ptr<FileReader>> AnyStorage::Open(const std::string& path) {
  OARLOCK_ASSIGN(Storage * storage, Of(path));
  return storage->Open(path);
}

StatusOr<std::unique_ptr<FileWriter>> AnyStorage::Write(const std::string& path,
                                                        int64_t keep_bytes) {
  OARLOCK_ASSIGN(Storage * storage, Of(path));
  return storage->Write(path, keep_bytes);
}

Status AnyStorage::CreateIfAbsent(const std::string& path, std::string_view bytes) {
  OARLOCK_ASSIGN(Storage * storage, Of(path));
  return storage->CreateIfAbsent(path, bytes);
}

Status AnyStorage::Replace(const std::string& path, std::string_view bytes) {
  OARLOCK_ASSIGN(Storage * storage, Of(path));
  return storage->Replace(path, bytes);
}

StatusOr<std::vector<std::string>> AnyStorage::List(const std::string& folder) {
  OARLOCK_ASSIGN(Storage * storage, Of(folder));
  return storage->List(folder);
}

Status AnyStorage::Remove(const std::string& path) {
  OARLOCK_ASSIGN(Storage * storage, Of(path));
  return storage->Remove(path);
}

}  // namespace oarlock
