#include "base/folder_update.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <random>

#include "base/file_mapping.h"
#include "base/local_file.h"
#include "base/path.h"

namespace oarlock {
namespace {

class RenamingUpdate final : public FolderUpdate {
 public:
  // It takes over `scratch`, a private folder. The staging folder within it gets the usual rights.
  RenamingUpdate(const std::string& folder, const std::string& scratch, bool replaces_a_set)
      : FolderUpdate(folder, scratch + "/native", replaces_a_set, /*needs_tag=*/replaces_a_set) {}

  ~RenamingUpdate() override {
    std::error_code ignored;
    std::filesystem::remove_all(FolderOf(staging_folder()), ignored);
  }

  Status Lock() override {
    if (!replaces_a_set()) return OkStatus();
    const std::string path = Published(kLock);
    const Descriptor& lock = lock_.emplace(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!lock.valid()) return SystemError("open", path);
    // Some file systems have no locks.
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return OkStatus();
    return Error(StatusCode::kAlreadyExists, "another export is replacing ", folder(),
                 " at this moment; run again when it has ended");
  }

  Status Commit(const std::set<std::string>& files, std::string_view manifest) override {
    OARLOCK_TRY(LocalStorage().CreateIfAbsent(Staged(kManifest), manifest));
    if (!replaces_a_set()) {
      if (rename(staging_folder().c_str(), folder().c_str()) != 0)
        return SystemError("put the export at", folder());
      return SyncFolder(FolderOf(folder()));
    }
    for (const std::string& name : files) OARLOCK_TRY(MoveFile(Staged(name), Published(name)));
    OARLOCK_TRY(Sync());
    return MoveFile(Staged(kManifest), Published(kManifest));
  }

  Status Copy(const std::string& name, const std::string& new_name) override {
    if (link(Published(name).c_str(), Staged(new_name).c_str()) != 0)
      return SystemError("create", Staged(new_name));
    return MoveFile(Staged(new_name), Published(new_name));
  }

  Status Rename(const std::string& name, const std::string& new_name) override {
    return MoveFile(Published(name), Published(new_name));
  }

  // A network file system takes a removed file from under the readers on other hosts.
  bool IsInUse(const std::string& name) override { return FileMapping::IsMapped(Published(name)); }

  Status Sync() override { return SyncFolder(folder()); }

 private:
  std::string Staged(const std::string& name) const { return JoinPath(staging_folder(), name); }
  std::string Published(const std::string& name) const { return JoinPath(folder(), name); }

  std::optional<Descriptor> lock_;
};

class InPlaceUpdate final : public FolderUpdate {
 public:
  InPlaceUpdate(Storage* storage, const std::string& folder, std::optional<FileInfo> manifest)
      : FolderUpdate(folder, folder, manifest.has_value(), /*needs_tag=*/true),
        storage_(storage),
        old_manifest_(std::move(manifest).value_or(FileInfo())) {}

  ~InPlaceUpdate() override {
    if (may_have_committed_) return;
    for (const std::string& name : storage_->List(folder()).value_or(std::vector<std::string>())) {
      if (name.find(name_tag()) != std::string::npos && !storage_->Remove(In(name)).ok()) return;
    }
  }

  Status Lock() override { return OkStatus(); }

  Status Commit(const std::set<std::string>& /*files*/, std::string_view manifest) override {
    const std::string path = In(kManifest);
    if (replaces_a_set()) {
      OARLOCK_ASSIGN(const FileInfo now, storage_->Stat(path));
      if (now.stamp != old_manifest_.stamp) return Overtaken();
    }
    Status status = replaces_a_set() ? storage_->Replace(path, manifest)
                                     : storage_->CreateIfAbsent(path, manifest);
    if (absl::IsAlreadyExists(status)) return Overtaken();
    // A write whose answer was lost may have taken effect.
    may_have_committed_ = true;
    return status;
  }

  Status Copy(const std::string& name, const std::string& new_name) override {
    OARLOCK_ASSIGN(const auto copy, storage_->Overwrite(In(new_name)));
    OARLOCK_TRY(CopyFile(*storage_, In(name), *copy));
    return copy->Sync();
  }

  Status Rename(const std::string& name, const std::string& new_name) override {
    OARLOCK_TRY(Copy(name, new_name));
    return storage_->Remove(In(name));
  }

  // Readers have their own copies. An update that may still commit began after the old manifest
  // was written, so a file that is older than that manifest cannot be one of its files.
  bool IsInUse(const std::string& name) override {
    const StatusOr<FileInfo> info = storage_->Stat(In(name));
    return !info.ok() || info->modified_nanoseconds >= old_manifest_.modified_nanoseconds;
  }

  Status Sync() override { return OkStatus(); }

 private:
  std::string In(const std::string& name) const { return JoinPath(folder(), name); }

  Status Overtaken() const {
    return Error(StatusCode::kAlreadyExists, "another export has been put in ", folder(),
                 " while this one was written; run again to replace it");
  }

  Storage* storage_;
  FileInfo old_manifest_;
  bool may_have_committed_ = false;
};

}  // namespace

FolderUpdate::FolderUpdate(std::string folder, std::string staging_folder, bool replaces_a_set,
                           bool needs_tag)
    : folder_(std::move(folder)),
      staging_folder_(std::move(staging_folder)),
      name_tag_(needs_tag ? Cat("-", absl::Hex(std::random_device()(), absl::kZeroPad8)) : ""),
      replaces_a_set_(replaces_a_set) {}

StatusOr<std::unique_ptr<FolderUpdate>> UpdateByRenaming(const std::string& folder) {
  MakeFolders(FolderOf(folder)).IgnoreError();  // If that fails, so does the next call.
  std::string scratch = JoinPath(FolderOf(folder), Cat(".", FileNameOf(folder), ".partial-XXXXXX"));
  if (mkdtemp(scratch.data()) == nullptr) return SystemError("make a folder beside", folder);
  return std::make_unique<RenamingUpdate>(
      folder, scratch, LocalStorage().IsFile(JoinPath(folder, FolderUpdate::kManifest)));
}

StatusOr<std::unique_ptr<FolderUpdate>> UpdateInPlace(Storage* storage, const std::string& folder) {
  const StatusOr<FileInfo> manifest = storage->Stat(JoinPath(folder, FolderUpdate::kManifest));
  if (absl::IsNotFound(manifest.status()))
    return std::make_unique<InPlaceUpdate>(storage, folder, std::nullopt);
  OARLOCK_TRY(manifest.status());
  return std::make_unique<InPlaceUpdate>(storage, folder, *manifest);
}

}  // namespace oarlock
