#include "base/file_mapping.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "base/environment.h"

namespace oarlock {

StatusOr<std::unique_ptr<FileMapping>> FileMapping::OfLocalFile(const std::string& path) {
  Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return SystemError("open", path);
  flock(fd.get(), LOCK_SH | LOCK_NB);
  std::unique_ptr<FileMapping> mapping(new FileMapping(std::move(fd), path));
  OARLOCK_TRY(mapping->MapAll(path));
  return mapping;
}

StatusOr<std::unique_ptr<FileMapping>> FileMapping::OfCopy(Storage& storage,
                                                           const std::string& path) {
  std::string folder = FromEnvironment({"TMPDIR"});
  if (folder.empty()) folder = "/tmp";
  const std::string what = Cat("a copy of ", path, " in ", folder, " (TMPDIR)");
  std::string name = folder + "/oarlock-XXXXXX";
  Descriptor fd(mkostemp(name.data(), O_CLOEXEC));
  if (!fd.valid()) return SystemError("create", what);
  unlink(name.c_str());
  std::unique_ptr<FileMapping> mapping(new FileMapping(std::move(fd), what));
  OARLOCK_TRY(CopyFile(storage, path, mapping->file_));
  OARLOCK_TRY(mapping->MapAll(what));
  return mapping;
}

bool FileMapping::IsMapped(const std::string& path) {
  // NFS gives an exclusive lock only to a writer.
  const int writer = open(path.c_str(), O_RDWR | O_CLOEXEC);
  const Descriptor fd(writer >= 0 ? writer : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return fd.valid() && flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

FileMapping::~FileMapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

Status FileMapping::MapAll(const std::string& path) {
  struct stat info{};
  if (fstat(file_.descriptor(), &info) != 0) return SystemError("open", path);
  if (info.st_size == 0) return OkStatus();  // The system maps no empty file.
  const auto size = static_cast<size_t>(info.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file_.descriptor(), 0);
  if (start == MAP_FAILED) return SystemError("map", path);
  bytes_ = {static_cast<char*>(start), size};
  return OkStatus();
}

}  // namespace oarlock
