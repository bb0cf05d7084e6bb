#pragma once

#include <cstdio>
#include <string>

#include "base/printable.h"
#include "base/storage.h"

namespace oarlock {

// A result, on standard output.
template <typename... Parts>
Status Print(const Parts&... parts) {
  const std::string text = Cat(parts...);
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return OkStatus();
  }
  return SystemError("write", "standard output");
}

// A line for the user, on standard error. It may hold the names of files, which can be anything.
template <typename... Parts>
void Tell(const Parts&... parts) {
  std::fputs(Printable(Cat(parts..., "\n")).c_str(), stderr);
}

}  // namespace oarlock
