#include "data/files/folders.h"

#include "base/any_storage.h"
#include "base/path.h"

namespace oarlock {

StatusOr<const Listing*> Folders::List(const std::string& folder) {
  if (const auto known = listings_.find(folder); known != listings_.end()) return &known->second;
  OARLOCK_ASSIGN(Listing listing, storage_->ListKinds(folder));
  return &listings_.emplace(folder, std::move(listing)).first->second;
}

StatusOr<NameKind> Folders::Find(const std::string& folder, const std::string& name) {
  if (storage_->TraitsOf(folder).is_mounted) return storage_->KindOf(folder + name);
  // Only a listing shows a folder of keys, so one that was made before saves a request.
  if (const auto known = listings_.find(folder); known != listings_.end())
    return known->second.contains(name) ? known->second.at(name) : NameKind();
  OARLOCK_ASSIGN(const Listing* below, List(Cat(folder, name, "/")));
  return KindOfKey(*storage_, folder + name, !below->empty());
}

StatusOr<bool> Folders::Shows(const std::string& folder, const std::string& subfolder) {
  // A mounted folder has no name that is empty.
  if (storage_->TraitsOf(folder).is_mounted)
    return !subfolder.empty() && storage_->IsFolder(folder + subfolder);
  if (listings_.contains(folder)) return Find(folder, subfolder).value_or(NameKind()).is_folder;
  const StatusOr<const Listing*> below = List(Cat(folder, subfolder, "/"));
  if (absl::IsInvalidArgument(below.status())) return false;
  OARLOCK_TRY(below.status());
  return !(*below)->empty();
}

std::string RealPath(Storage& storage, const std::string& path) {
  if (!storage.TraitsOf(path).is_mounted) return path;
  return storage.Resolve(path.empty() ? "." : path).value_or(path);
}

std::string RealPath(const std::string& path) {
  AnyStorage storage;
  return RealPath(storage, path);
}

std::string RealFolder(Storage& storage, const std::string& folder) {
  const std::string real = RealPath(storage, folder);
  return real.ends_with('/') ? real : real + "/";
}

std::string ParentFolder(const std::string& path) {
  if (path.size() < 2) return "";
  const std::string parent = path.substr(0, path.rfind('/', path.size() - 2) + 1);
  return parent == SchemeOf(path) ? "" : parent;
}

}  // namespace oarlock
