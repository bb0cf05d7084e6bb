#pragma once

#include <memory>
#include <span>

#include "base/descriptor.h"
#include "base/status.h"

namespace oarlock {

// Memory that another process can map through its descriptor. It has no name, so it goes when the
// last process lets go of it, however that process ends. It owns one mapping. Any thread may use
// it.
class SharedMemory {
 public:
  static StatusOr<std::unique_ptr<SharedMemory>> Create(size_t bytes);
  // Refuses any file that could shrink under the mapping.
  static StatusOr<std::unique_ptr<SharedMemory>> Map(Descriptor file);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  std::span<char> bytes() const { return bytes_; }
  const Descriptor& file() const { return file_; }

 private:
  SharedMemory(Descriptor file, std::span<char> bytes) : file_(std::move(file)), bytes_(bytes) {}

  Descriptor file_;
  std::span<char> bytes_;
};

}  // namespace oarlock
