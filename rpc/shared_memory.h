#pragma once

#include <memory>
#include <span>

#include "base/descriptor.h"
#include "base/status.h"

namespace oarlock {

// One mapping of memory that another process maps too. The memory has no name, so it goes when the
// last process lets go of it, however that process ends. Any thread may use it.
class SharedMemory {
 public:
  // A file for Map, which this process may pass to another. Under `ulimit -f` it is refused, as
  // Linux would kill the process once a file had to be larger than that.
  static StatusOr<Descriptor> CreateFile(size_t bytes);
  // Refuses any file that could shrink under the mapping.
  static StatusOr<std::unique_ptr<SharedMemory>> Map(const Descriptor& file);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  std::span<char> bytes() const { return bytes_; }

 private:
  explicit SharedMemory(std::span<char> bytes) : bytes_(bytes) {}

  std::span<char> bytes_;
};

}  // namespace oarlock
