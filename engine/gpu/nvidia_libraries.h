// Loads a library that needs NVIDIA's, also where those are not on the loader's path.
#pragma once

#include <string>

#include "base/status.h"

namespace oarlock {

// As dlopen, with RTLD_NOW and RTLD_LOCAL. Each library of NVIDIA's that the loader does not find
// is taken from the first of these that has it: CUDA_HOME, CUDA_PATH, pip's packages (see
// python_sites.h) and /usr/local/cuda. Relative paths, and folders that another user can change,
// are passed over.
//
// An error names the missing library and says how to get it. NVIDIA's libraries are never unloaded,
// even after an error. Thread-safe.
StatusOr<void*> OpenWithNvidiaLibraries(const std::string& path);

}  // namespace oarlock
