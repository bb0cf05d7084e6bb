// Whether code that a search has found may be run.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace oarlock {

// Sorted. Empty if the folder cannot be read.
std::vector<std::filesystem::path> EntriesOf(const std::filesystem::path& folder,
                                             const std::string& name_prefix = "");

// `path` or a folder above it, if someone other than root and this process's user can change that,
// or if it cannot be examined. Links are followed.
std::optional<std::filesystem::path> OpenToOthers(const std::filesystem::path& path);

// The same, for a folder and for every file in it.
std::optional<std::filesystem::path> AnyOpenToOthers(const std::filesystem::path& folder);

}  // namespace oarlock
