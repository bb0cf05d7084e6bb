#pragma once

#include <cstdint>
#include <string>

namespace oarlock {

// What this process's control groups, and so its container, allow it.
struct Limits {
  int cores = INT32_MAX;  // Whole ones, and at least 1: more threads would only be throttled.
  int64_t bytes = INT64_MAX;
};

// `root` is the folder that holds /proc and /sys.
Limits ReadLimits(const std::string& root = "");

}  // namespace oarlock
