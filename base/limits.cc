#include "base/limits.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <absl/strings/str_split.h>

#include "base/text.h"

namespace oarlock {

namespace fs = std::filesystem;

std::vector<std::string> ControlGroups(std::string_view controller, const std::string& root) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // The second version has one tree, which names no controller.
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, controller) == 0) continue;
    // A container may have its own group mounted at the top, whatever path it is told.
    fs::path group = root + "/sys/fs/cgroup" + (fields[1].empty() ? "" : "/" + fields[1]);
    folders.push_back(group);
    for (const fs::path& name : fs::path(fields[2]).relative_path())
      folders.push_back(group /= name);
  }
  return folders;
}

std::optional<int64_t> ReadNumber(const std::string& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(name)) continue;
    if (!name.empty() && line[name.size()] != ' ' && line[name.size()] != '\t') continue;
    if (int64_t number = 0; std::istringstream(line.substr(name.size())) >> number) return number;
    break;
  }
  return std::nullopt;
}

// Of either version of control groups. "max" and -1 mean no limit.
Limits ReadLimits(const std::string& root) {
  Limits limits;
  for (const std::string& group : ControlGroups("cpu", root)) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
      quota = ReadNumber(group + "/cpu.cfs_quota_us").value_or(0);
      period = ReadNumber(group + "/cpu.cfs_period_us").value_or(0);
    }
    if (quota > 0 && period > 0)
      limits.cores = static_cast<int>(std::clamp<int64_t>(quota / period, 1, limits.cores));
  }
  for (const std::string& group : ControlGroups("memory", root)) {
    for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (const int64_t bytes = ReadNumber(group + name).value_or(0); bytes > 0)
        limits.bytes = std::min(limits.bytes, bytes);
    }
  }
  return limits;
}

std::string DescribeTaskLimit(const std::string& root) {
  constexpr std::string_view kAdvice = ", or run with fewer --threads, --trainers or --pservers";
  // Another process of the job may have ended since, and taken its threads along.
  constexpr int64_t kSlack = 64;
  for (const std::string& group : ControlGroups("pids", root)) {
    const std::optional<int64_t> most = ReadNumber(group + "/pids.max");
    if (!most || ReadNumber(group + "/pids.current").value_or(0) + kSlack < *most) continue;
    return Cat("the container allows ", WithCommas(*most), " threads and processes (", group,
               "/pids.max). Raise that limit", kAdvice);
  }
  if (const auto most = ReadNumber(root + "/proc/self/limits", "Max processes")) {
    return Cat("this user may have ", WithCommas(*most),
               " threads and processes (ulimit -u). Raise that limit", kAdvice);
  }
  return Cat("the system allows no more. Raise kernel.threads-max and kernel.pid_max", kAdvice);
}

}  // namespace oarlock
