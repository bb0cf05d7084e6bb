#pragma once

#include <unistd.h>

#include <utility>

namespace oarlock {

// Owns a file descriptor, or none when given a negative one. Any thread may use it. An error in
// closing is lost, so a writer must sync first.
class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (valid()) close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_;
};

}  // namespace oarlock
