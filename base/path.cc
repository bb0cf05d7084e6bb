#include "base/path.h"

#include <filesystem>

#include "base/text.h"

namespace oarlock {

namespace {

using Path = std::filesystem::path;

}  // namespace

std::string NormalPath(std::string_view path) {
  const std::string_view scheme = SchemeOf(path);
  std::string rest = Path(path.substr(scheme.size())).lexically_normal();
  if (rest.ends_with('/') && scheme.size() + rest.size() > 1) rest.pop_back();
  return Cat(scheme, rest);
}

std::string JoinPath(std::string_view folder, std::string_view name) { return Path(folder) / name; }

std::string FolderOf(std::string_view path) {
  const std::string_view scheme = SchemeOf(path);
  const std::string folder = Path(path.substr(scheme.size())).parent_path();
  if (!folder.empty()) return Cat(scheme, folder);
  return std::string(scheme.empty() ? "." : path);
}

std::string FileNameOf(std::string_view path) { return Path(path).filename(); }

std::string EndingOf(std::string_view path) { return Path(path).extension(); }

std::string WithoutEnding(std::string_view path) { return Path(path).replace_extension(); }

}  // namespace oarlock
