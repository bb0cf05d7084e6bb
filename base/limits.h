// What the system allows this process. `root` is always the folder that holds /proc and /sys.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock {

// What this process's control groups, and so its container, allow it.
struct Limits {
  int cores = INT32_MAX;  // Whole ones, and at least 1: more threads would only be throttled.
  int64_t bytes = INT64_MAX;
};
Limits ReadLimits(const std::string& root = "");

// The folders of this process's groups that may have `controller`, each after those above it.
std::vector<std::string> ControlGroups(std::string_view controller, const std::string& root = "");

// The first number after `name` on a line that starts with it, or with no name, in the file. None
// for a word such as "max" or "unlimited".
std::optional<int64_t> ReadNumber(const std::string& path, std::string_view name = "");

// The limit that keeps this process from starting a thread or a process, and what to do, in words.
std::string DescribeTaskLimit(const std::string& root = "");

}  // namespace oarlock
