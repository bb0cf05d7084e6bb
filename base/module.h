// Libraries that are loaded only when a job needs them. They share C++ types with the program, so
// each has one entry, which returns null unless it is given the release that it was built as.
#pragma once

#include <string>

#include "base/status.h"
#include "base/version.h"

namespace oarlock {

// `path` in the installation that this program is of, such as "lib/liboarlock_s3.so".
std::string InstalledPath(std::string_view path);

struct Module {
  const char* what;      // Such as "Parquet reader".
  const char* file;      // In the installation's lib.
  const char* variable;  // Of the environment; it may name another file.
  const char* entry;

  // Looks in `library_folder`, or if that is empty, in the lib of this program's installation.
  // Thread-safe. A library that has loaded stays until the process ends.
  template <typename Result>
  StatusOr<Result> Load(const std::string& library_folder = "") const {
    OARLOCK_ASSIGN(const std::string path, Find(library_folder));
    OARLOCK_ASSIGN(void* symbol, Open(path));
    const auto enter = reinterpret_cast<Result (*)(const char*)>(symbol);
    const Result result = enter != nullptr ? enter(kVersion) : nullptr;
    if (result == nullptr) return Mistake(path, " is not the ", what, " of Oarlock ", kVersion);
    return result;
  }

 private:
  StatusOr<std::string> Find(const std::string& library_folder) const;
  StatusOr<void*> Open(const std::string& path) const;
};

}  // namespace oarlock
