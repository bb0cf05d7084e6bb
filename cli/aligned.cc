#include "cli/aligned.h"

#include <algorithm>

#include "base/text.h"

namespace oarlock {
namespace {

using Line = std::vector<std::string>;

// In characters, as far as UTF-8 tells.
size_t WidthOf(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

std::string Aligned(const std::vector<Line>& lines) {
  std::vector<size_t> widths;
  for (const Line& line : lines) {
    widths.resize(std::max(widths.size(), line.size()));
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], WidthOf(line[i]));
  }
  std::string text;
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      const std::string padding(widths[i] - WidthOf(line[i]), ' ');
      text += i == 0 ? Cat(line[i], padding) : Cat("  ", padding, line[i]);
    }
    text += '\n';
  }
  return text;
}

}  // namespace oarlock
