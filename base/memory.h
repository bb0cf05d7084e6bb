#pragma once

#include <unistd.h>

#include <cstdint>
#include <fstream>

namespace oarlock {

// Of this process; 0 if the system does not say.
inline int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace oarlock
