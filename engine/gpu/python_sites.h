// The folders into which pip may have put packages on this host. They need not exist.
#pragma once

#include <filesystem>
#include <vector>

#include "base/status.h"

namespace oarlock {

// Those that are known without asking Python: the one whose oarlock package holds `library`, the
// entries of PYTHONPATH, and those of the environment from whose `bin` this process was started.
std::vector<std::filesystem::path> EvidentSites(const std::filesystem::path& library);

// Those of the first python3 on PATH, if there is one. Only Python knows them, as it may be a
// wrapper script, and .pth files add folders. It is not run if another user can change it, and is
// killed after 10 seconds.
StatusOr<std::vector<std::filesystem::path>> AskPythonForSites();

}  // namespace oarlock
