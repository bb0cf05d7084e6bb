// How much memory this process has, and can still get. `root` is as in limits.h.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"

namespace oarlock {

// Of this process; 0 if the system does not say.
int64_t ResidentBytes();

struct MemoryLimit {
  std::string name;  // Such as "the machine's memory".
  int64_t bytes = 0;
  int64_t free_bytes = 0;  // With the caches that the kernel would give up.

  // "only 12 MiB is free of the machine's memory, 8.0 GiB"
  std::string Describe() const;
};

// Those of the machine, of each control group above this process, and of `ulimit -v` and `-d`.
// Reading them takes about 0.1 ms.
std::vector<MemoryLimit> ReadMemoryLimits(const std::string& root = "");

// The limit with the least free, described.
std::string DescribeTightestLimit();

// kResourceExhausted, with the limit in words, unless that much is free under each limit.
Status RequireFreeMemory(int64_t bytes, const std::string& root = "");

// The lower of `ulimit -v` and `ulimit -d`, which count what is mapped, used or not; or INT64_MAX.
int64_t MappingLimitBytes();

// How many processes of this one's control group, or else of the machine, the kernel has killed for
// lack of memory.
int64_t CountMemoryKills(const std::string& root = "");

// "12 MiB", "8.0 GiB".
std::string SizeText(int64_t bytes);

}  // namespace oarlock
