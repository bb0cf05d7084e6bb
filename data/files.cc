#include "data/files.h"

#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>

#include "base/any_storage.h"
#include "base/object_store.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

bool IsHidden(const std::string& name) { return name.starts_with('.') || name.starts_with('_'); }
bool IsGlob(const std::string& entry) { return entry.find_first_of("*?[") != std::string::npos; }

// An address with no objects below it may be an object itself.
Status AddObjects(ObjectStore& storage, const std::string& address,
                  std::vector<std::string>& files) {
  OARLOCK_ASSIGN(const auto entries, storage.ListEntries(address));
  for (const auto& [name, is_folder] : entries) {
    if (IsHidden(name)) continue;
    if (is_folder) {
      OARLOCK_TRY(AddObjects(storage, Cat(address, "/", name), files));
    } else {
      files.push_back(Cat(address, "/", name));
    }
  }
  const Status found = entries.empty() ? storage.Stat(address).status() : absl::NotFoundError("");
  if (found.ok()) files.push_back(address);
  return absl::IsNotFound(found) ? OkStatus() : found;
}

// Patterns count from `first` on. A name that exists is taken as it is written.
Status AddMatchingObjects(ObjectStore& storage, const std::string& entry, size_t first,
                          std::vector<std::string>& files) {
  const size_t wild = entry.find_first_of("*?[", first);
  if (wild == std::string::npos) return AddObjects(storage, entry, files);
  const size_t begin = entry.rfind('/', wild) + 1;
  const size_t end = std::min(entry.find('/', wild), entry.size());
  const std::string pattern = entry.substr(begin, end - begin);
  OARLOCK_ASSIGN(const auto entries, storage.ListEntries(entry.substr(0, begin - 1)));
  const bool exists = entries.contains(pattern);
  for (const auto& [name, is_folder] : entries) {
    if (exists ? name != pattern : fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) != 0)
      continue;
    const std::string match = Cat(entry.substr(0, begin), name, entry.substr(end));
    if (is_folder) {
      OARLOCK_TRY(AddMatchingObjects(storage, match, begin + name.size(), files));
    } else if (end == entry.size()) {
      files.push_back(match);
    }
  }
  return OkStatus();
}

void AddFiles(const fs::path& path, std::vector<std::string>& files) {
  if (!fs::is_directory(path)) {
    files.push_back(path);
    return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    if (!IsHidden(entry.path().filename())) AddFiles(entry.path(), files);
  }
}

// Folders that exist are taken as they are written, even if their names look like patterns.
std::vector<std::string> Matches(const fs::path& entry) {
  fs::path folder = entry.parent_path();
  while (folder.has_relative_path() && !fs::exists(folder)) folder = folder.parent_path();
  std::string pattern;
  for (const char c : folder.string()) {
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  pattern += entry.string().substr(folder.string().size());
  glob_t found{};
  glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

}  // namespace

StatusOr<std::vector<std::string>> ExpandFiles(const std::string& entry) {
  std::vector<std::string> files;
  try {
    if (IsRemote(entry)) {
      const std::string address = FullPath(entry);
      OARLOCK_ASSIGN(ObjectStore * storage, ObjectStoreOf(address));
      OARLOCK_TRY(
          AddMatchingObjects(*storage, address, address.find('/', address.find("//") + 2), files));
    } else if (fs::exists(entry)) {
      AddFiles(entry, files);
      if (files.empty()) return Mistake("the folder ", entry, " holds no data file");
    } else {
      for (const std::string& match : Matches(entry)) AddFiles(match, files);
    }
  } catch (const fs::filesystem_error& error) {
    return Mistake("cannot read ", error.path1().string(), ": ", error.code().message());
  }
  if (files.empty())
    return Mistake(IsGlob(entry) ? "no file matches " : "there is no file ", entry);
  std::ranges::sort(files);
  return files;
}

}  // namespace oarlock
