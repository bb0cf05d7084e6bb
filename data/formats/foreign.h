// Formats that Oarlock does not read, and must not take for delimited text.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/status.h"

namespace oarlock {

// Both give a Mistake that names the format. The first goes by a file's first bytes, and the second
// by its first lines, of which there is at least one.
Status CheckIsText(std::string_view start, const std::string& path);
Status CheckIsNoOtherText(std::span<const std::string_view> lines, const std::string& path);

}  // namespace oarlock
