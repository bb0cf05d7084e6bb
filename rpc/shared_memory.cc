#include "rpc/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/storage.h"

namespace oarlock {
namespace {

constexpr const char* kWhat = "the memory that a trainer shares with a pserver";

}  // namespace

StatusOr<Descriptor> SharedMemory::CreateFile(size_t bytes) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    return Error(StatusCode::kResourceExhausted, "ulimit -f would limit ", kWhat);
  Descriptor file(memfd_create("oarlock-calls", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid() || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return SystemError("create", kWhat);
  }
  return file;
}

StatusOr<std::unique_ptr<SharedMemory>> SharedMemory::Map(const Descriptor& file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) return Mistake(kWhat, " is not sealed");
  struct stat facts{};
  if (fstat(file.get(), &facts) != 0) return SystemError("measure", kWhat);
  const auto size = static_cast<size_t>(facts.st_size);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) {
    return Error(StatusCode::kResourceExhausted, "out of memory for ", SizeText(facts.st_size),
                 " that a trainer shares with a pserver: ", DescribeTightestLimit());
  }
  return std::unique_ptr<SharedMemory>(new SharedMemory({static_cast<char*>(memory), size}));
}

SharedMemory::~SharedMemory() { munmap(bytes_.data(), bytes_.size()); }

}  // namespace oarlock
