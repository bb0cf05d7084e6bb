#include "base/module.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/environment.h"
#include "base/memory.h"

namespace oarlock {

std::string InstalledPath(std::string_view path) {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() / path;
}

StatusOr<std::string> Module::Find(const std::string& library_folder) const {
  if (std::string named = FromEnvironment({variable}); !named.empty()) return named;
  std::string path = Cat(library_folder.empty() ? InstalledPath("lib") : library_folder, "/", file);
  if (std::error_code error; std::filesystem::exists(path, error)) return path;
  return Mistake("this build has no ", what, ", ", path,
                 ". scripts/build and pip install both make it");
}

StatusOr<void*> Module::Open(const std::string& path) const {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) return dlsym(library, entry);
  const std::string cause = dlerror();
  return Mistake("the ", what, " does not load: ", cause,
                 MappingLimitBytes() == INT64_MAX ? "" : "; " + DescribeTightestLimit());
}

}  // namespace oarlock
