#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include <absl/strings/str_format.h>

#include "base/text.h"

namespace oarlock {
namespace {

int TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string ClockText(double seconds) {
  const auto whole = std::lround(seconds);
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

void DrawLine(std::string text, int64_t done, int64_t total) {
  constexpr int64_t kWidestBar = 30;
  const int columns = TerminalColumns() - 1;
  const int64_t width = std::min(kWidestBar, columns - std::ssize(text) - 3);
  if (total > 0 && width >= 5) {
    const int64_t filled = width * done / total;
    text = Cat("[", std::string(filled, '#'), std::string(width - filled, '.'), "] ", text);
  }
  std::fputs(Cat(kClearLine, text.substr(0, columns)).c_str(), stderr);
}

}  // namespace oarlock
