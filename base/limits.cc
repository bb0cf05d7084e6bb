#include "base/limits.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include <absl/strings/str_split.h>

namespace oarlock {
namespace {

namespace fs = std::filesystem;

// Of either version of control groups. "max" and -1 mean no limit.
void Tighten(const fs::path& group, Limits& limits) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0)
    limits.cores = static_cast<int>(std::clamp<int64_t>(quota / period, 1, limits.cores));
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(group / name) >> bytes && bytes > 0)
      limits.bytes = std::min(limits.bytes, bytes);
  }
}

}  // namespace

Limits ReadLimits(const std::string& root) {
  Limits limits;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // A container may have its own group mounted at the top, whatever path it is told.
    fs::path group = root + "/sys/fs/cgroup/" + fields[1];
    Tighten(group, limits);
    for (const fs::path& name : fs::path(fields[2]).relative_path()) Tighten(group /= name, limits);
  }
  return limits;
}

}  // namespace oarlock
