#include "engine/gpu/trusted_paths.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace oarlock {
namespace {

namespace fs = std::filesystem;

// Many systems give each user a group of the same name, and let that group write the user's files.
bool IsPrivateGroup(gid_t id) {
  constexpr size_t kRecordBytes = 16384;
  std::vector<char> user_text(kRecordBytes);
  std::vector<char> group_text(kRecordBytes);
  passwd user_record{};
  passwd* user = nullptr;
  group group_record{};
  group* found = nullptr;
  getpwuid_r(geteuid(), &user_record, user_text.data(), kRecordBytes, &user);
  getgrgid_r(id, &group_record, group_text.data(), kRecordBytes, &found);
  return user != nullptr && found != nullptr && user->pw_gid == id &&
         std::strcmp(user->pw_name, found->gr_name) == 0 && found->gr_mem[0] == nullptr;
}

// In a sticky folder such as /tmp, others can add entries, but cannot replace ours.
bool IsClosed(const fs::path& path, bool sticky_suffices) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) return false;
  if (facts.st_uid != 0 && facts.st_uid != geteuid()) return false;
  if (sticky_suffices && (facts.st_mode & S_ISVTX) != 0) return true;
  if ((facts.st_mode & S_IWOTH) != 0) return false;
  return (facts.st_mode & S_IWGRP) == 0 || IsPrivateGroup(facts.st_gid);
}

}  // namespace

std::vector<fs::path> EntriesOf(const fs::path& folder, const std::string& name_prefix) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (at->path().filename().string().starts_with(name_prefix)) entries.push_back(at->path());
  }
  std::ranges::sort(entries);
  return entries;
}

std::optional<fs::path> OpenToOthers(const fs::path& path) {
  std::error_code error;
  fs::path place = fs::canonical(path, error);
  if (error) return path;
  // A library opens others beside it, so nobody else may add a file to its folder.
  int strict_levels = fs::is_directory(place, error) ? 1 : 2;
  for (;; place = place.parent_path()) {
    if (!IsClosed(place, /*sticky_suffices=*/strict_levels-- <= 0)) return place;
    if (!place.has_relative_path()) return std::nullopt;
  }
}

std::optional<fs::path> AnyOpenToOthers(const fs::path& folder) {
  if (std::optional<fs::path> open = OpenToOthers(folder)) return open;
  for (const fs::path& entry : EntriesOf(folder)) {
    if (std::error_code error; !fs::is_regular_file(entry, error)) continue;
    if (std::optional<fs::path> open = OpenToOthers(entry)) return open;
  }
  return std::nullopt;
}

}  // namespace oarlock
