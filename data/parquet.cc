#include "data/parquet.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "base/version.h"
#include "data/parquet_module.h"

namespace oarlock {
namespace {

StatusOr<std::string> FindModule() {
  const char* named = std::getenv("OARLOCK_PARQUET_MODULE");
  if (named != nullptr && *named != '\0') return named;
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  std::string path = program.parent_path().parent_path() / "lib/liboarlock_parquet.so";
  if (std::filesystem::exists(path, error)) return path;
  return Mistake("this build has no Parquet reader, ", path,
                 ". scripts/build and pip install both make it");
}

StatusOr<ParquetOpener> LoadModule() {
  OARLOCK_ASSIGN(const std::string path, FindModule());
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return Mistake("the Parquet reader does not load: ", dlerror());
  const auto entry =
      reinterpret_cast<decltype(&OarlockParquetModule)>(dlsym(library, "OarlockParquetModule"));
  const ParquetOpener open = entry != nullptr ? entry(kVersion) : nullptr;
  if (open == nullptr) return Mistake(path, " is not the Parquet reader of Oarlock ", kVersion);
  return open;
}

}  // namespace

StatusOr<std::unique_ptr<ParquetFile>> ParquetFile::Open(Storage& storage,
                                                         const std::string& path) {
  static const StatusOr<ParquetOpener> open = LoadModule();
  if (!open.ok()) return Mistake(path, " is Parquet, but ", Message(open.status()), ".");
  return (*open)(storage, path);
}

}  // namespace oarlock
