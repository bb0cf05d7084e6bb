#include "data/files.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>

namespace oarlock {
namespace {

namespace fs = std::filesystem;

void AddFiles(const fs::path& path, std::vector<std::string>& files) {
  if (!fs::is_directory(path)) {
    files.push_back(path);
    return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && !name.starts_with('_')) AddFiles(entry.path(), files);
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
    if (fs::exists(entry)) {
      AddFiles(entry, files);
      if (files.empty()) return Mistake("the folder ", entry, " holds no data file");
    } else {
      for (const std::string& match : Matches(entry)) AddFiles(match, files);
    }
  } catch (const fs::filesystem_error& error) {
    return Mistake("cannot read ", error.path1().string(), ": ", error.code().message());
  }
  if (files.empty()) {
    const bool is_glob = entry.find_first_of("*?[") != std::string::npos;
    return Mistake(is_glob ? "no file matches " : "there is no file ", entry);
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace oarlock
