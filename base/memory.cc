#include "base/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <ranges>

#include <absl/strings/str_format.h>

#include "base/limits.h"

namespace oarlock {
namespace {

constexpr int64_t kKibibyte = 1024;
constexpr int64_t kMebibyte = int64_t{1} << 20;

// ZFS keeps a cache of its own, which the kernel does not count as available.
int64_t ZfsCacheBytes(const std::string& root) {
  std::ifstream table(root + "/proc/spl/kstat/zfs/arcstats");
  int64_t spare = 0;
  for (std::string name; table >> name;) {
    int64_t type = 0;
    int64_t bytes = 0;
    if ((name == "size" || name == "c_min") && table >> type >> bytes)
      spare += name == "size" ? bytes : -bytes;
  }
  return std::max<int64_t>(spare, 0);
}

void AddMachine(const std::string& root, std::vector<MemoryLimit>& limits) {
  const std::string info = root + "/proc/meminfo";
  const std::optional<int64_t> available = ReadNumber(info, "MemAvailable:");
  if (!available) return;
  const auto bytes = [&](const char* name) {
    return ReadNumber(info, name).value_or(0) * kKibibyte;
  };
  limits.push_back({"the machine's memory", bytes("MemTotal:") + bytes("SwapTotal:"),
                    *available * kKibibyte + bytes("SwapFree:") + ZfsCacheBytes(root)});
}

void AddGroup(const std::string& group, std::vector<MemoryLimit>& limits) {
  constexpr int64_t kNoLimit = int64_t{1} << 60;  // The first version has no word for it.
  const auto number = [&](const char* file, const char* name = "") {
    return ReadNumber(Cat(group, "/memory.", file), name).value_or(0);
  };
  const auto add = [&](const char* file, int64_t bytes, int64_t used) {
    limits.push_back({Cat("the container's memory (", group, "/memory.", file, ")"), bytes,
                      std::clamp<int64_t>(bytes - used, 0, bytes)});
  };
  if (const int64_t most = number("max"); most > 0) {
    add("max", most,
        number("current") - number("stat", "active_file") - number("stat", "inactive_file") -
            number("stat", "slab_reclaimable"));
  } else if (const int64_t limit = number("limit_in_bytes"); limit > 0 && limit < kNoLimit) {
    // Most of the kernel's own memory is its cache of file names.
    add("limit_in_bytes", limit,
        number("usage_in_bytes") - number("stat", "total_active_file") -
            number("stat", "total_inactive_file") - number("kmem.usage_in_bytes"));
  }
}

void AddMappings(const std::string& root, const char* name, const char* limit, const char* usage,
                 std::vector<MemoryLimit>& limits) {
  // Threads come and go, as for a save, and each maps a stack.
  constexpr int64_t kStackBytes = 32 * kMebibyte;
  const std::optional<int64_t> bytes = ReadNumber(root + "/proc/self/limits", limit);
  if (!bytes) return;
  const int64_t used = ReadNumber(root + "/proc/self/status", usage).value_or(0) * kKibibyte;
  limits.push_back({name, *bytes, std::max<int64_t>(*bytes - used - kStackBytes, 0)});
}

MemoryLimit TightestLimit(const std::string& root) {
  const std::vector<MemoryLimit> limits = ReadMemoryLimits(root);
  if (limits.empty()) return {"the machine's memory", INT64_MAX, INT64_MAX};
  return std::ranges::min(limits, {}, &MemoryLimit::free_bytes);
}

}  // namespace

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

std::string MemoryLimit::Describe() const {
  return Cat("only ", SizeText(free_bytes), " is free of ", name, ", ", SizeText(bytes));
}

std::vector<MemoryLimit> ReadMemoryLimits(const std::string& root) {
  std::vector<MemoryLimit> limits;
  AddMachine(root, limits);
  for (const std::string& group : ControlGroups("memory", root)) AddGroup(group, limits);
  AddMappings(root, "the memory that a process may map (ulimit -v)", "Max address space",
              "VmSize:", limits);
  AddMappings(root, "the memory that a process may write (ulimit -d)", "Max data size",
              "VmData:", limits);
  return limits;
}

std::string DescribeTightestLimit() { return TightestLimit("").Describe(); }

Status RequireFreeMemory(int64_t bytes, const std::string& root) {
  const MemoryLimit limit = TightestLimit(root);
  if (limit.free_bytes >= bytes) return OkStatus();
  return Error(StatusCode::kResourceExhausted, limit.Describe());
}

int64_t MappingLimitBytes() {
  rlim_t least = INT64_MAX;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) least = std::min(least, limit.rlim_cur);
  }
  return static_cast<int64_t>(least);
}

int64_t CountMemoryKills(const std::string& root) {
  const std::vector<std::string> groups = ControlGroups("memory", root);
  for (const std::string& group : std::views::reverse(groups)) {
    for (const char* file : {"/memory.events", "/memory.oom_control"}) {
      if (const std::optional<int64_t> kills = ReadNumber(group + file, "oom_kill")) return *kills;
    }
  }
  return ReadNumber(root + "/proc/vmstat", "oom_kill").value_or(0);
}

std::string SizeText(int64_t bytes) {
  if (bytes < kKibibyte * kMebibyte) return Cat(WithCommas(bytes / kMebibyte), " MiB");
  return absl::StrFormat("%.1f GiB", static_cast<double>(bytes) / (kKibibyte * kMebibyte));
}

}  // namespace oarlock
