#include "engine/gpu/nvidia_libraries.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/environment.h"
#include "engine/gpu/python_sites.h"
#include "engine/gpu/trusted_paths.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr int kOpenFlags = RTLD_NOW | RTLD_LOCAL;
constexpr std::array kNamePrefixes = {"libcublas", "libcudart", "libcudnn",
                                      "libnccl",   "libnvrtc",  "libnvJitLink"};
constexpr char kPipCommand[] =
    "pip install 'nvidia-cublas==13.*' 'nvidia-cuda-nvrtc==13.*' nvidia-cudnn-cu13 "
    "nvidia-nccl-cu13";

// The library of NVIDIA's that an error of dlopen misses, or empty. The loader begins an error with
// a bare name if it found no such file, and with a path otherwise. The rest may be translated.
std::string MissingName(const std::string& error) {
  const std::string name = error.substr(0, error.find(':'));
  const auto begins = [&](const char* prefix) { return name.starts_with(prefix); };
  return name.find('/') == std::string::npos && std::ranges::any_of(kNamePrefixes, begins) ? name
                                                                                           : "";
}

// The library folders of one toolkit, or of one Python's packages.
struct Installation {
  Paths folders;
  fs::path site;  // Empty for a toolkit.
};

Installation Toolkit(const fs::path& root) { return {{root / "lib64", root / "lib"}}; }

Installation Packages(const fs::path& site) {
  const fs::path root = site / "nvidia";
  return {{root / "cu13/lib", root / "cudnn/lib", root / "nccl/lib"}, site};
}

// The cuDNN and NCCL for CUDA 12 have the same files and folders. Only pip's records differ.
bool IsForAnotherCuda(const fs::path& site, const fs::path& folder) {
  const std::string package = Cat("nvidia_", folder.parent_path().filename().string(), "_cu");
  return !EntriesOf(site, package).empty() && EntriesOf(site, package + "13-").empty();
}

// cuDNN opens its parts by name as it runs. They must be of its own release, and not every release
// has a search path that leads to them. Those that the others need come first.
std::vector<std::string> CudnnParts(const fs::path& folder, const std::string& name) {
  const std::string suffix = name.substr(name.find(".so"));
  std::vector<std::string> parts;
  for (const char* prefix : {"libcudnn_graph.", "libcudnn_ops.", "libcudnn_"}) {
    for (const fs::path& file : EntriesOf(folder, prefix)) {
      if (file.string().ends_with(suffix)) parts.push_back(file.filename());
    }
  }
  return parts;
}

class Search {
 public:
  explicit Search(fs::path back_end) : back_end_(std::move(back_end)) {}

  StatusOr<void*> Open(const fs::path& library) {
    for (;;) {
      if (void* handle = dlopen(library.c_str(), kOpenFlags)) return handle;
      const std::string error = dlerror();
      const std::string name = MissingName(error);
      if (name.empty() || !sought_.insert(name).second) return Error(StatusCode::kNotFound, error);
      OARLOCK_TRY(Supply(name));
    }
  }

 private:
  // Once a library is loaded, the loader gives it to whatever asks for its name.
  Status Supply(const std::string& name) {
    // Each is asked only if those before it have failed, as one of them starts a process.
    for (const auto list : {&Search::Named, &Search::OfPython, &Search::Usual}) {
      for (const Installation& installation : (this->*list)()) {
        for (const fs::path& folder : installation.folders) {
          if (Offers(installation, folder, name)) return Load(installation, folder, name);
        }
      }
    }
    std::string text = Cat(name, " is not on the library path, under CUDA_HOME or in pip's ",
                           "packages. Add its folder to LD_LIBRARY_PATH, or run: ", kPipCommand);
    for (const std::string& refusal : refusals_) text += Cat(". ", refusal);
    return Error(StatusCode::kNotFound, text);
  }

  std::vector<Installation> Named() {
    std::vector<Installation> found;
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
      found.push_back(Toolkit(FromEnvironment({variable})));
    }
    for (const fs::path& site : EvidentSites(back_end_)) found.push_back(Packages(site));
    return found;
  }

  std::vector<Installation> OfPython() {
    if (!python_sites_) {
      const StatusOr<Paths> sites = AskPythonForSites();
      if (!sites.ok()) refusals_.insert(Message(sites.status()));
      python_sites_ = sites.value_or(Paths());
    }
    std::vector<Installation> found;
    for (const fs::path& site : *python_sites_) found.push_back(Packages(site));
    return found;
  }

  std::vector<Installation> Usual() { return {Toolkit("/usr/local/cuda")}; }

  bool Offers(const Installation& installation, const fs::path& folder, const std::string& name) {
    std::error_code error;
    if (!folder.is_absolute() || !fs::exists(folder / name, error)) return false;
    std::string reason;
    if (const std::optional<fs::path> open = AnyOpenToOthers(folder)) {
      reason = Cat("another user can change ", open->string());
    } else if (!installation.site.empty() && IsForAnotherCuda(installation.site, folder)) {
      reason = "it is not for CUDA 13";
    } else {
      return true;
    }
    refusals_.insert(Cat(folder.string(), " was passed over, as ", reason));
    return false;
  }

  Status Load(const Installation& installation, const fs::path& folder, const std::string& name) {
    OARLOCK_TRY(OpenIn(folder, name));
    if (name.starts_with("libcudnn.so")) {
      for (const std::string& part : CudnnParts(folder, name)) OARLOCK_TRY(OpenIn(folder, part));
    }
    if (name.starts_with("libcudnn") || name.starts_with("libcublas")) OfferCompiler(installation);
    return OkStatus();
  }

  Status OpenIn(const fs::path& folder, const std::string& name) {
    std::error_code error;
    // Links are followed first, as only the folder that they end in was checked.
    const fs::path file = fs::canonical(folder / name, error);
    if (error) return Error(StatusCode::kNotFound, (folder / name).string(), ": ", error.message());
    return Open(file).status();
  }

  // cuBLASLt and cuDNN open NVRTC by name for some kernels, and do without it otherwise. NVRTC
  // opens its built-ins by name, and has no search path at all.
  void OfferCompiler(const Installation& installation) {
    for (const fs::path& folder : installation.folders) {
      for (const char* prefix : {"libnvrtc-builtins.so.13", "libnvrtc.so.13"}) {
        for (const fs::path& file : EntriesOf(folder, prefix)) {
          const std::string name = file.filename();
          if (Offers(installation, folder, name) && dlopen(name.c_str(), kOpenFlags) == nullptr) {
            OpenIn(folder, name).IgnoreError();
          }
        }
      }
    }
  }

  fs::path back_end_;
  std::optional<Paths> python_sites_;
  std::set<std::string> sought_;
  std::set<std::string> refusals_;
};

}  // namespace

StatusOr<void*> OpenWithNvidiaLibraries(const std::string& path) {
  // A set-user-id program must not believe its environment.
  if (getauxval(AT_SECURE) == 0) return Search(path).Open(path);
  if (void* handle = dlopen(path.c_str(), kOpenFlags)) return handle;
  return Error(StatusCode::kNotFound, dlerror());
}

}  // namespace oarlock
