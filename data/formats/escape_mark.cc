#include "data/formats/escape_mark.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"

namespace oarlock {

std::string MarkedCell(std::string_view text) {
  return Cat(kEscapeMark, absl::StrReplaceAll(Escape(text), {{"\"", "\\x22"}}));
}

std::optional<std::string> UnescapeCell(std::string_view cell) {
  if (!cell.starts_with(kEscapeMark)) return std::nullopt;
  std::string text;
  for (std::string_view rest = cell.substr(kEscapeMark.size()); !rest.empty();) {
    uint32_t byte = 0;
    if (rest.starts_with("\\x") && rest.size() >= 4 &&
        absl::SimpleHexAtoi(AbslView(rest.substr(2, 2)), &byte)) {
      text += static_cast<char>(byte);
      rest.remove_prefix(4);
    } else {
      text += rest[0];
      rest.remove_prefix(rest.starts_with("\\\\") ? 2 : 1);
    }
  }
  if (MarkedCell(text) != cell) return std::nullopt;
  return text;
}

}  // namespace oarlock
