#include "base/local_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "base/path.h"

namespace oarlock {

StatusOr<size_t> LocalFile::ReadAt(int64_t offset, std::span<char> buffer) {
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

void LocalFile::ReadAhead(int64_t offset, int64_t bytes) {
  // The kernel cuts each request down to the device's window, which is this large by default.
  constexpr int64_t kWindowBytes = int64_t{128} << 10;
  for (int64_t done = 0; done < bytes; done += kWindowBytes) {
    posix_fadvise(fd_.get(), offset + done, std::min(kWindowBytes, bytes - done),
                  POSIX_FADV_WILLNEED);
  }
}

Status LocalFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    if ((reinterpret_cast<uintptr_t>(bytes.data()) | bytes.size()) % kDirectAlignment != 0)
      BypassCache(false);
    const ssize_t count = write(fd_.get(), bytes.data(), bytes.size());
    // A file system may take the flag, and then want another alignment.
    if (count < 0 && errno == EINVAL && is_direct_) {
      BypassCache(false);
    } else if (count < 0 && errno != EINTR) {
      return SystemError("write", path_);
    }
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return OkStatus();
}

void LocalFile::BypassCache(bool on) {
  if (on == is_direct_) return;
  const int flags = fcntl(fd_.get(), F_GETFL);
  const bool is_set =
      flags >= 0 && fcntl(fd_.get(), F_SETFL, on ? flags | O_DIRECT : flags & ~O_DIRECT) == 0;
  is_direct_ = on && is_set;
}

Status LocalFile::Sync() {
  if (fdatasync(fd_.get()) != 0) return SystemError("sync", path_);
  OARLOCK_TRY(CheckClose());
  return SyncFolder(FolderOf(path_));
}

Status LocalFile::CheckClose() {
  const int copy = fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0);
  return copy >= 0 && close(copy) == 0 ? OkStatus() : SystemError("write", path_);
}

Status MakeFolders(const std::string& folder) {
  if (access(folder.c_str(), F_OK) == 0) return OkStatus();
  const std::string parent = FolderOf(folder);
  OARLOCK_TRY(parent != folder ? MakeFolders(parent) : OkStatus());
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) return SystemError("create", folder);
  return SyncFolder(parent);
}

Status SyncFolder(const std::string& folder) {
  const Descriptor fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return fd.valid() && fsync(fd.get()) == 0 ? OkStatus() : SystemError("sync", folder);
}

Status MoveFile(const std::string& from, const std::string& to) {
  return rename(from.c_str(), to.c_str()) == 0 ? OkStatus() : SystemError("create", to);
}

}  // namespace oarlock
