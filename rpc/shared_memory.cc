#include "rpc/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/storage.h"

namespace oarlock {
namespace {

constexpr const char* kWhat = "the memory that a trainer shares with a pserver";

}  // namespace

StatusOr<std::unique_ptr<SharedMemory>> SharedMemory::Create(size_t bytes) {
  Descriptor file(memfd_create("oarlock-calls", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid() || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return SystemError("create", kWhat);
  }
  return Map(std::move(file));
}

StatusOr<std::unique_ptr<SharedMemory>> SharedMemory::Map(Descriptor file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) return Mistake(kWhat, " is not sealed");
  struct stat facts{};
  if (fstat(file.get(), &facts) != 0) return SystemError("measure", kWhat);
  const auto size = static_cast<size_t>(facts.st_size);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return SystemError("map", kWhat);
  return std::unique_ptr<SharedMemory>(
      new SharedMemory(std::move(file), {static_cast<char*>(memory), size}));
}

SharedMemory::~SharedMemory() { munmap(bytes_.data(), bytes_.size()); }

}  // namespace oarlock
