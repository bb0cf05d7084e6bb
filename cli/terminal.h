// The line at the bottom of a terminal, on standard error.
#pragma once

#include <cstdint>
#include <string>

namespace oarlock {

inline constexpr const char* kClearLine = "\r\x1B[K";

// "1:05", "2:01:05".
std::string ClockText(double seconds);

// Replaces the line with `text`, after a bar if `total` is not 0 and there is room.
void DrawLine(std::string text, int64_t done = 0, int64_t total = 0);

}  // namespace oarlock
