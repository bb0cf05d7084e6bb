#include "base/storage.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/descriptor.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

std::string FolderOf(const std::string& path) {
  const fs::path folder = fs::path(path).parent_path();
  return folder.empty() ? "." : folder.string();
}

Status SyncFolderOf(const std::string& path) { return SyncFolder(FolderOf(path)); }

Status MakeFolder(const std::string& folder) {
  if (access(folder.c_str(), F_OK) == 0) return OkStatus();
  if (FolderOf(folder) != folder) {
    OARLOCK_TRY(MakeFolder(FolderOf(folder)));
  }
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) return SystemError("create", folder);
  return SyncFolderOf(folder);
}

class LocalReader final : public FileReader {
 public:
  LocalReader(Descriptor fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  StatusOr<size_t> ReadAt(int64_t offset, std::span<char> buffer) override {
    size_t done = 0;
    while (done < buffer.size()) {
      const ssize_t count = pread(fd_.get(), buffer.data() + done, buffer.size() - done,
                                  offset + static_cast<int64_t>(done));
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return SystemError("read", path_);
      done += std::max<ssize_t>(count, 0);
    }
    return done;
  }

 private:
  Descriptor fd_;
  std::string path_;
};

class LocalWriter final : public FileWriter {
 public:
  LocalWriter(Descriptor fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  Status Append(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = write(fd_.get(), bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) return SystemError("write", path_);
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return OkStatus();
  }

  Status Sync() override {
    if (fdatasync(fd_.get()) != 0) return SystemError("sync", path_);
    OARLOCK_TRY(CheckClose());
    return SyncFolderOf(path_);
  }

  // A network file system may report a failed write only when a descriptor of the file is closed.
  // Any descriptor will do, so the file can stay open.
  Status CheckClose() {
    const int copy = fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) == 0 ? OkStatus() : SystemError("write", path_);
  }

 private:
  Descriptor fd_;
  std::string path_;
};

StatusOr<std::unique_ptr<LocalWriter>> OpenWriter(const std::string& path, int64_t keep_bytes) {
  OARLOCK_TRY(MakeFolder(FolderOf(path)));
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!fd.valid()) return SystemError("create", path);
  if (lseek(fd.get(), 0, SEEK_END) > keep_bytes && ftruncate(fd.get(), keep_bytes) != 0) {
    return SystemError("shorten", path);
  }
  return std::make_unique<LocalWriter>(std::move(fd), path);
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
    return sync ? SyncFolderOf(path) : OkStatus();
  }();
  unlink(aside.c_str());
  return status;
}

}  // namespace

Status SyncFolder(const std::string& folder) {
  const Descriptor fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return fd.valid() && fsync(fd.get()) == 0 ? OkStatus() : SystemError("sync", folder);
}

Status SystemError(std::string_view action, std::string_view path) {
  const int number = errno;
  StatusCode code = StatusCode::kInternal;
  if (number == ENOENT || number == ENOTDIR) code = StatusCode::kNotFound;
  if (number == EEXIST) code = StatusCode::kAlreadyExists;
  return Error(code, "cannot ", action, " ", path, ": ", std::generic_category().message(number));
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

StatusOr<FileInfo> LocalStorage::Stat(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return SystemError("read", path);
  if (!S_ISREG(info.st_mode)) return Mistake("cannot read ", path, ": it is not a regular file");
  // Unlike the modification time, the change time cannot be set back.
  return FileInfo{info.st_size, Cat(info.st_ino, ":", info.st_size, ":", info.st_ctim.tv_sec, ".",
                                    info.st_ctim.tv_nsec)};
}

StatusOr<std::unique_ptr<FileReader>> LocalStorage::Open(const std::string& path) {
  OARLOCK_TRY(Stat(path).status());  // Opening a pipe would block.
  Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return SystemError("read", path);
  return std::make_unique<LocalReader>(std::move(fd), path);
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
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error && error != std::errc::no_such_file_or_directory &&
      error != std::errc::not_a_directory) {
    return Error(StatusCode::kInternal, "cannot list ", folder, ": ", error.message());
  }
  std::ranges::sort(names);
  return names;
}

Status LocalStorage::Remove(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return SystemError("remove", path);
  return OkStatus();
}

}  // namespace oarlock
