#include "data/results/cell_escape.h"

#include <algorithm>
#include <array>

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include "base/printable.h"
#include "data/features/keys.h"
#include "data/formats/numbers.h"

namespace oarlock {
namespace {

// Spreadsheets may drop the white space before one, and take full-width signs for the plain ones.
bool IsFormula(std::string_view text) {
  constexpr std::array kSigns = {"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"};
  text = Trim(text);
  if (std::ranges::none_of(kSigns, [&](const char* sign) { return text.starts_with(sign); }))
    return false;
  double number = 0;  // Such as -inf, which no feature takes.
  return ParseNumber(text, Decimal::kUnknown).kind == Number::kBad &&
         !absl::SimpleAtod(AbslView(text), &number);
}

// With no quote left, the cell needs no quoting, and so `cut` can take it from a file.
std::string Marked(std::string_view text) {
  return Cat(kEscapeMark, absl::StrReplaceAll(Escape(text), {{"\"", "\\x22"}}));
}

}  // namespace

std::string EscapeCell(std::string_view text) {
  const bool is_inert =
      !IsFormula(text) && !Trim(text).starts_with(kEscapeMark) && Printable(text) == text;
  return is_inert ? std::string(text) : Marked(text);
}

std::string EscapeUnquotedCell(std::string_view text) {
  return text.find_first_of("\t\n") == std::string_view::npos ? EscapeCell(text) : Marked(text);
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
  if (Marked(text) != cell) return std::nullopt;
  return text;
}

}  // namespace oarlock
