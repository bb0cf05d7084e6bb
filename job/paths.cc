#include "job/paths.h"

#include "base/any_storage.h"
#include "data/files/partitions.h"
#include "settings/key.h"

namespace oarlock {
namespace {

StatusOr<std::vector<std::string>> Expand(Storage& storage, const std::string& folder,
                                          const std::string& pattern) {
  // A name that exists is taken as it is written.
  const std::string whole = FullPath(pattern, folder);
  if (pattern.find("..") == std::string::npos || storage.Stat(whole).ok() ||
      !storage.List(whole).value_or(std::vector<std::string>()).empty()) {
    return std::vector{pattern};
  }
  // So is a folder that exists, such as the job file's own, once it is part of a recorded path.
  size_t literal = 0;
  for (size_t slash = pattern.find('/', pattern.find('{')); slash != std::string::npos;
       slash = pattern.find('/', slash + 1)) {
    if (!storage.IsFolder(FullPath(pattern.substr(0, slash), folder))) break;
    literal = slash + 1;
  }
  OARLOCK_ASSIGN(std::vector<std::string> paths, ExpandRanges(pattern.substr(literal)));
  for (std::string& path : paths) path.insert(0, pattern, 0, literal);
  return paths;
}

std::string WithoutLastSlashes(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

}  // namespace

Status ResolvePaths(Storage& storage, const std::string& folder, pb::Job& job) {
  return VisitKeys(job, [&](Section& section, const KeyField& key, const std::string& name) {
    const bool is_pattern = Declared(key).text() == pb::Key::PATTERN;
    if (!is_pattern && Declared(key).text() != pb::Key::PATH) return OkStatus();
    std::vector<std::string> resolved;
    for (const std::string& written : ValuesOf(section, key)) {
      if (written.empty())
        return Mistake(name, key.is_repeated() ? " cannot hold" : " cannot be", " an empty path");
      const StatusOr<std::vector<std::string>> paths =
          is_pattern ? Expand(storage, folder, written) : std::vector{WithoutLastSlashes(written)};
      OARLOCK_TRY(Annotate(paths.status(), name));
      for (const std::string& path : *paths) resolved.push_back(FullPath(path, folder));
    }
    SetValues(section, key, resolved);
    return OkStatus();
  });
}

}  // namespace oarlock
