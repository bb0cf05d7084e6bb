#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/file_mapping.h"
#include "base/folder_update.h"
#include "base/local_file.h"
#include "base/path.h"
#include "base/storage.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

bool IsAbsent(const std::error_code& error) {
  return error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
}

Status Unreadable(const std::string& path, const std::error_code& error) {
  return Mistake("cannot read ", Escape(path), ": ", error.message());
}

// The sorted names. A folder that does not exist has none, and is no error.
std::vector<std::string> ReadFolder(const std::string& folder, std::error_code& error) {
  std::vector<std::string> names;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (IsAbsent(error)) error.clear();
  std::ranges::sort(names);
  return names;
}

// An error says "cannot `action`".
StatusOr<std::string> ResolveTo(std::string_view action, const std::string& path) {
  std::error_code error;
  fs::path real = fs::absolute(path, error);
  if (!error) real = fs::weakly_canonical(real, error);
  if (error) return Mistake("cannot ", action, " ", path, ": ", error.message());
  return (real.has_filename() ? real : real.parent_path()).string();
}

StatusOr<std::unique_ptr<LocalFile>> OpenWriter(const std::string& path, int64_t keep_bytes) {
  OARLOCK_TRY(MakeFolders(FolderOf(path)));
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!fd.valid()) return SystemError("create", path);
  if (lseek(fd.get(), 0, SEEK_END) > keep_bytes && ftruncate(fd.get(), keep_bytes) != 0) {
    return SystemError("shorten", path);
  }
  return std::make_unique<LocalFile>(std::move(fd), path);
}

// Writes `bytes` under a hidden name beside `path`, and has `publish` give them the real one.
Status WriteAside(const std::string& path, std::string_view bytes, bool sync,
                  int (*publish)(const char*, const char*)) {
  std::random_device entropy;
  const std::string aside = Cat(FolderOf(path), "/.partial-", entropy(), "-", entropy());
  Status status = [&]() -> Status {
    OARLOCK_ASSIGN(const auto writer, OpenWriter(aside, 0));
    OARLOCK_TRY(writer->Append(bytes));
    OARLOCK_TRY(sync ? writer->Sync() : writer->CheckClose());
    if (publish(aside.c_str(), path.c_str()) != 0) return SystemError("create", path);
    return sync ? SyncFolder(FolderOf(path)) : OkStatus();
  }();
  unlink(aside.c_str());
  return status;
}

// Until Sync, the file has the hidden name `aside`, which readers of a folder pass over.
class Overwriter final : public FileWriter {
 public:
  Overwriter(std::unique_ptr<LocalFile> file, std::string aside, std::string target)
      : file_(std::move(file)), aside_(std::move(aside)), target_(std::move(target)) {}
  ~Overwriter() override { unlink(aside_.c_str()); }

  Status Append(std::string_view bytes) override { return file_->Append(bytes); }

  Status Sync() override {
    OARLOCK_TRY(file_->Sync());
    OARLOCK_TRY(MoveFile(aside_, target_));
    return SyncFolder(FolderOf(target_));
  }

 private:
  std::unique_ptr<LocalFile> file_;
  std::string aside_;
  std::string target_;
};

}  // namespace

StatusOr<FileInfo> LocalStorage::Stat(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return SystemError("read", path);
  if (!S_ISREG(info.st_mode)) return Mistake("cannot read ", path, ": it is not a regular file");
  // A file can be given a time that has no count of nanoseconds.
  constexpr int64_t kMostSeconds = 9'000'000'000;
  const int64_t seconds = std::clamp<int64_t>(info.st_mtim.tv_sec, -kMostSeconds, kMostSeconds);
  // Unlike the modification time, the change time cannot be set back.
  return FileInfo{
      info.st_size,
      Cat(info.st_ino, ":", info.st_size, ":", info.st_ctim.tv_sec, ".", info.st_ctim.tv_nsec),
      seconds * 1'000'000'000 + info.st_mtim.tv_nsec};
}

StatusOr<std::unique_ptr<FileReader>> LocalStorage::Open(const std::string& path) {
  OARLOCK_TRY(Stat(path).status());  // Opening a pipe would block.
  Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return SystemError("read", path);
  return std::make_unique<LocalFile>(std::move(fd), path);
}

StatusOr<std::unique_ptr<FileWriter>> LocalStorage::Write(const std::string& path,
                                                          int64_t keep_bytes) {
  return OpenWriter(path, keep_bytes);
}

Status LocalStorage::CreateIfAbsent(const std::string& path, std::string_view bytes) {
  return WriteAside(path, bytes, /*sync=*/true, link);
}

Status LocalStorage::Replace(const std::string& path, std::string_view bytes) {
  return WriteAside(path, bytes, /*sync=*/false, rename);
}

StatusOr<std::vector<std::string>> LocalStorage::List(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> names = ReadFolder(folder, error);
  if (error) return Error(StatusCode::kInternal, "cannot list ", folder, ": ", error.message());
  return names;
}

Status LocalStorage::Remove(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return SystemError("remove", path);
  return OkStatus();
}

StorageTraits LocalStorage::TraitsOf(const std::string& /*path*/) { return {.is_mounted = true}; }

StatusOr<std::string> LocalStorage::Resolve(const std::string& path) {
  return ResolveTo("use", path);
}

bool LocalStorage::AreSame(const std::string& path, const std::string& other) {
  std::error_code error;
  return fs::equivalent(path, other, error);
}

StatusOr<NameKind> LocalStorage::KindOf(const std::string& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(fs::status(path, error));
  if (!error) return NameKind{.is_file = !is_folder, .is_folder = is_folder};
  if (std::error_code ignored; fs::is_symlink(path, ignored))
    return NameKind{.is_broken_link = true};
  if (IsAbsent(error) || error == std::errc::filename_too_long) return NameKind();
  return Unreadable(path, error);
}

StatusOr<Listing> LocalStorage::ListKinds(const std::string& folder) {
  Listing listing;
  std::error_code error;
  for (const std::string& name : ReadFolder(folder.empty() ? "." : folder, error)) {
    OARLOCK_ASSIGN(const NameKind kind, KindOf(folder + name));
    if (kind.exists()) listing[name] = kind;
  }
  if (error) return Unreadable(folder, error);
  return listing;
}

StatusOr<std::unique_ptr<FileWriter>> LocalStorage::Overwrite(const std::string& path) {
  OARLOCK_ASSIGN(const std::string target, ResolveTo("write", path));
  const std::string aside =
      JoinPath(FolderOf(target), Cat(".", FileNameOf(target), ".partial-", std::random_device()()));
  StatusOr<std::unique_ptr<LocalFile>> file = OpenWriter(aside, 0);
  if (!file.ok()) return Mistake("cannot write ", path, ": ", Message(file.status()));
  if (struct stat earlier{}; stat(target.c_str(), &earlier) == 0)
    chmod(aside.c_str(), earlier.st_mode & 0777);
  return std::make_unique<Overwriter>(*std::move(file), aside, target);
}

StatusOr<std::unique_ptr<FolderUpdate>> LocalStorage::UpdateFolder(const std::string& folder) {
  return UpdateByRenaming(folder);
}

StatusOr<std::unique_ptr<FileMapping>> LocalStorage::Map(const std::string& path) {
  return FileMapping::OfLocalFile(path);
}

}  // namespace oarlock
