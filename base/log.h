// The process's log: standard error, unless LogToFile was called. Thread-safe.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace oarlock {

void LogLine(bool warning, std::string_view line);

template <typename... Parts>
void LogInfo(const Parts&... parts) {
  LogLine(false, Cat(parts...));
}

template <typename... Parts>
void LogWarning(const Parts&... parts) {
  LogLine(true, Cat(parts...));
}

// Appends to `path` from now on. Call it before any thread starts.
Status LogToFile(const std::string& path);

}  // namespace oarlock
