#include "data/files/folders.h"

#include <filesystem>

#include "base/any_storage.h"
#include "base/object_store.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

Status Unreadable(const std::string& path, const std::error_code& error) {
  return Mistake("cannot read ", Escape(path), ": ", error.message());
}

bool IsAbsent(const std::error_code& error) {
  return error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
}

StatusOr<NameKind> LocalKind(const std::string& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(fs::status(path, error));
  if (!error) return NameKind{.is_file = !is_folder, .is_folder = is_folder};
  if (std::error_code ignored; fs::is_symlink(path, ignored))
    return NameKind{.is_broken_link = true};
  if (IsAbsent(error) || error == std::errc::filename_too_long) return NameKind();
  return Unreadable(path, error);
}

StatusOr<Listing> ListLocal(const std::string& folder) {
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename();
    OARLOCK_ASSIGN(const NameKind kind, LocalKind(folder + name));
    if (kind.exists()) listing[name] = kind;
  }
  if (error && !IsAbsent(error)) return Unreadable(folder, error);
  return listing;
}

// Some tools mark a folder with an empty object, whose key is the folder's with or without a slash.
StatusOr<Listing> ListRemote(const std::string& folder) {
  OARLOCK_ASSIGN(ObjectStore * store, ObjectStoreOf(folder));
  OARLOCK_ASSIGN(const ObjectListing found, store->ListPrefix(folder));
  Listing listing;
  for (const std::string& name : found.folders) listing[name].is_folder = true;
  for (const auto& [name, bytes] : found.object_bytes) {
    if (!name.empty() && (bytes > 0 || !listing.contains(name))) listing[name].is_file = true;
  }
  return listing;
}

}  // namespace

StatusOr<const Listing*> Folders::List(const std::string& folder) {
  if (const auto known = listings_.find(folder); known != listings_.end()) return &known->second;
  OARLOCK_ASSIGN(Listing listing, IsRemote(folder) ? ListRemote(folder) : ListLocal(folder));
  return &listings_.emplace(folder, std::move(listing)).first->second;
}

StatusOr<NameKind> Folders::Find(const std::string& folder, const std::string& name) {
  if (!IsRemote(folder)) return LocalKind(folder + name);
  if (const auto known = listings_.find(folder); known != listings_.end())
    return known->second.contains(name) ? known->second.at(name) : NameKind();
  OARLOCK_ASSIGN(const Listing* below, List(Cat(folder, name, "/")));
  const bool is_folder = !below->empty();
  const StatusOr<FileInfo> object = AnyStorage().Stat(folder + name);
  // Rights to the keys below a name do not reach the name itself.
  const bool is_absent =
      absl::IsNotFound(object.status()) || (is_folder && absl::IsInvalidArgument(object.status()));
  OARLOCK_TRY(is_absent ? OkStatus() : object.status());
  return NameKind{.is_file = object.ok() && (object->bytes > 0 || !is_folder),
                  .is_folder = is_folder};
}

StatusOr<bool> Folders::Shows(const std::string& folder, const std::string& subfolder) {
  if (!IsRemote(folder) || listings_.contains(folder))
    return Find(folder, subfolder).value_or(NameKind()).is_folder;
  const StatusOr<const Listing*> below = List(Cat(folder, subfolder, "/"));
  if (absl::IsInvalidArgument(below.status())) return false;
  OARLOCK_TRY(below.status());
  return !(*below)->empty();
}

std::string RealPath(const std::string& path) {
  if (IsRemote(path)) return path;
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path.empty() ? "." : path, error), error);
  return error ? path : real.string();
}

std::string RealFolder(const std::string& folder) {
  const std::string real = RealPath(folder);
  return real.ends_with('/') ? real : real + "/";
}

std::string ParentFolder(const std::string& path) {
  if (path.size() < 2) return "";
  const std::string parent = path.substr(0, path.rfind('/', path.size() - 2) + 1);
  return parent == "s3://" ? "" : parent;
}

}  // namespace oarlock
