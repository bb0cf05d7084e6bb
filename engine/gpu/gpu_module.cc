#include "engine/gpu/gpu_module.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "base/version.h"
#include "engine/gpu/nvidia_libraries.h"

namespace oarlock {
namespace {

template <typename... Parts>
Status Missing(const Parts&... parts) {
  return Error(StatusCode::kNotFound, parts...);
}

}  // namespace

void SetNcclDefaults() {
  setenv("NCCL_ALGO", "Ring", /*replace=*/0);
  setenv("NCCL_NVLS_ENABLE", "0", /*replace=*/0);
  setenv("NCCL_RUNTIME_CONNECT", "0", /*replace=*/0);
}

std::string GpuModule::Folder() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib";
}

StatusOr<const GpuModule*> GpuModule::Load(const std::string& folder) {
  const char* named = std::getenv("OARLOCK_CUDA_MODULE");
  if (named != nullptr && *named != '\0') return LoadFrom(named);
  // This spares hosts without a GPU the loading of NVIDIA's large libraries.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) return Missing("no NVIDIA driver was found");
  const std::string path = folder + "/liboarlock_cuda.so";
  if (std::error_code error; !std::filesystem::exists(path, error)) {
    return Missing("this build has no CUDA back end, ", path);
  }
  return LoadFrom(path);
}

StatusOr<const GpuModule*> GpuModule::LoadFrom(const std::string& path) {
  const StatusOr<void*> library = OpenWithNvidiaLibraries(path);
  if (!library.ok()) return Annotate(library.status(), "the CUDA back end does not load");
  const auto entry =
      reinterpret_cast<decltype(&OarlockGpuModule)>(dlsym(*library, "OarlockGpuModule"));
  const GpuModule* module = entry != nullptr ? entry(kVersion) : nullptr;
  if (module == nullptr) return Missing(path, " is not the CUDA back end of Oarlock ", kVersion);
  return module;
}

}  // namespace oarlock
