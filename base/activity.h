#pragma once

#include <sys/prctl.h>

#include <array>

namespace oarlock {

// Names the calling thread after what it is doing, so that `top -H` shows it, even of a frozen
// process. It puts the earlier name back, so the same thread must destroy it.
class Activity {
 public:
  explicit Activity(const char* name) {
    prctl(PR_GET_NAME, before_.data());
    prctl(PR_SET_NAME, name);
  }
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity() { prctl(PR_SET_NAME, before_.data()); }

 private:
  std::array<char, 16> before_{};
};

}  // namespace oarlock
