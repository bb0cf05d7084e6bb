#include "data/formats/numbers.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "data/formats/cell_text.h"
#include "data/formats/number_text.h"
#include "data/formats/unicode.h"

namespace oarlock {
namespace {

std::optional<double> ParsePlain(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return {};
  return value;
}

// The ASCII for a sign, mark or digit of another script; 0 if `code` is none.
char AsciiOf(char32_t code) {
  constexpr std::u32string_view kMarks =
      U"\u2212\u2013\uFF0D\uFF0B\uFF0E\u066B\u00A0\u2009\u202F\u2019\u066C\uFF05"
      U"\u5186\u5143\uC6D0\u0142\u010D";  // The yen, yuan and won, and the ends of zł and Kč.
  constexpr std::string_view kAscii = "---+..     %$$$lc";
  if (const size_t mark = kMarks.find(code); mark != std::u32string_view::npos) return kAscii[mark];
  if (const int32_t digit = u_charDigitValue(static_cast<UChar32>(code)); digit >= 0)
    return static_cast<char>('0' + digit);
  if (u_charType(static_cast<UChar32>(code)) == U_CURRENCY_SYMBOL) return '$';
  return code < 0x80 ? static_cast<char>(code) : '\0';
}

std::string ToAscii(std::string_view cell) {
  std::string ascii;
  std::string text;
  if (!ToUnicode(cell, Encoding::kAuto, text)) return {'\0'};
  for (std::string_view rest = text; !rest.empty();) {
    const char32_t code = TakeCodePoint(rest);
    code == U'\u221E' ? ascii += "inf" : ascii += AsciiOf(code);
  }
  return ascii;
}

// With `mark` before the fraction, and the other of point and comma, a space or an apostrophe
// between thousands.
std::optional<double> ParseWith(std::string_view text, char mark) {
  const size_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const size_t whole_end = std::min(text.find(mark), text.size());
  std::string plain(text.substr(0, sign));
  std::string_view whole = text.substr(sign, whole_end - sign);
  if (const size_t first = whole.find_first_of(".,' "); first != std::string_view::npos) {
    if (first < 1 || first > 3 || whole[0] == '0' || (whole.size() - first) % 4 != 0) return {};
    for (size_t i = 0; i < whole.size(); ++i) {
      const bool is_gap = i >= first && (i - first) % 4 == 0;
      if (is_gap ? whole[i] != whole[first] : !absl::ascii_isdigit(whole[i])) return {};
      if (!is_gap) plain += whole[i];
    }
  } else {
    plain += whole;
  }
  if (whole_end < text.size()) plain.append(".").append(text.substr(whole_end + 1));
  return ParsePlain(plain);
}

Number ParseDigits(std::string_view text, Decimal decimal) {
  const std::optional<double> with_point =
      decimal != Decimal::kComma ? ParseWith(text, '.') : std::nullopt;
  if (with_point && decimal != Decimal::kEither && text.find(',') == std::string_view::npos)
    return {Number::kFinite, *with_point};
  const std::optional<double> with_comma =
      decimal != Decimal::kPoint ? ParseWith(text, ',') : std::nullopt;
  if (with_point && with_comma && *with_point != *with_comma) return {Number::kAmbiguous};
  if (!with_point && !with_comma) return {};
  return {Number::kFinite, with_point ? *with_point : *with_comma};
}

// Takes a currency from the start or the end of `text`. Every currency sign is a $ by now.
bool TakeCurrency(std::string_view& text) {
  for (const std::string_view name :
       {"$",   "US$", "CA$", "AU$", "NZ$", "HK$", "MX$", "R$", "A$",  "C$", "USD", "EUR",
        "GBP", "JPY", "CNY", "INR", "CHF", "CAD", "AUD", "kr", "Rs.", "Rs", "zl",  "Kc"}) {
    if (text.starts_with(name)) {
      text = Trim(text.substr(name.size()));
      return true;
    }
    if (text.ends_with(name) && text.size() > name.size() &&
        !absl::ascii_isalpha(text[text.size() - name.size() - 1])) {
      text = Trim(text.substr(0, text.size() - name.size()));
      return true;
    }
  }
  return false;
}

// "12.5%", "-$5", "$-5", "5 EUR", and "($5)", as accountants write a loss.
Number ParseAmount(std::string_view text, Decimal decimal) {
  if (text.ends_with('%')) {
    Number number = ParseDigits(Trim(text.substr(0, text.size() - 1)), decimal);
    if (number.kind != Number::kFinite) return number;
    // A division by 100 would not always give the double that 0.125 is read as.
    NumberBuffer buffer;
    const std::string_view digits = NumberText(number.value, buffer);
    number.value = ParsePlain(Cat(digits, "e-2")).value_or(number.value / 100);
    return number;
  }
  const bool is_loss = text.size() > 1 && text.starts_with('(') && text.ends_with(')');
  if (is_loss) text = Trim(text.substr(1, text.size() - 2));
  const bool has_minus = !is_loss && text.starts_with('-');
  if (has_minus || text.starts_with('+')) text.remove_prefix(1);
  if (!TakeCurrency(text) || ((is_loss || has_minus) && text.starts_with('-'))) return {};
  Number number = ParseDigits(text, decimal);
  if (is_loss || has_minus) number.value = -number.value;
  return number;
}

}  // namespace

Number ParseNumber(std::string_view cell, Decimal decimal) {
  constexpr size_t kLongestSpelledOut = 400;
  cell = Trim(cell);
  if (decimal == Decimal::kUnknown || decimal == Decimal::kPoint) {
    if (const std::optional<double> plain = ParsePlain(cell)) return {Number::kFinite, *plain};
  }
  if (IsOneOf(cell,
              {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n", "?", "-"})) {
    return {Number::kMissing};
  }
  if (IsOneOf(cell, {"true", "false"})) return {Number::kFinite, cell.size() == 4 ? 1.0 : 0.0};
  if (cell.size() > kLongestSpelledOut) return {};
  if (!IsAscii(cell)) return ParseNumber(ToAscii(cell), decimal);
  if (IsOneOf(cell.substr(cell[0] == '-' || cell[0] == '+' ? 1 : 0), {"inf", "infinity"}))
    return {Number::kInfinite, cell[0] == '-' ? -HUGE_VAL : HUGE_VAL};
  const Number number = ParseDigits(cell, decimal);
  return number.kind != Number::kBad ? number : ParseAmount(cell, decimal);
}

Decimal DecimalShownBy(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos) return Decimal::kUnknown;
  const bool with_point = ParseNumber(cell, Decimal::kPoint).kind == Number::kFinite;
  const bool with_comma = ParseNumber(cell, Decimal::kComma).kind == Number::kFinite;
  if (with_point == with_comma) return Decimal::kUnknown;
  return with_point ? Decimal::kPoint : Decimal::kComma;
}

bool IsOneOf(std::string_view cell, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return absl::EqualsIgnoreCase(AbslView(cell), AbslView(word));
  });
}

}  // namespace oarlock
