#include "data/results/cell_escape.h"

#include <algorithm>
#include <array>

#include <absl/strings/numbers.h>

#include "base/printable.h"
#include "base/text.h"
#include "data/formats/cell_text.h"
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

}  // namespace

std::string EscapeCell(std::string_view text) {
  const bool is_inert =
      !IsFormula(text) && !Trim(text).starts_with(kEscapeMark) && Printable(text) == text;
  return is_inert ? std::string(text) : MarkedCell(text);
}

std::string EscapeUnquotedCell(std::string_view text) {
  return text.find_first_of("\t\n") == std::string_view::npos ? EscapeCell(text) : MarkedCell(text);
}

}  // namespace oarlock
