#include "data/features/spelling.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include <absl/strings/ascii.h>

#include "data/formats/numbers.h"

namespace oarlock {
namespace {

// The digits of a number that has a point, or an exponent with a sign. 12345e10 has neither, and is
// more likely hexadecimal.
struct Digits {
  bool is_negative = false;
  std::string_view whole;
  std::string_view fraction;
  int exponent = 0;
};

std::string_view TakeDigits(std::string_view& text) {
  const size_t count = std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin();
  return std::exchange(text, text.substr(count)).substr(0, count);
}

// The byte, or 0 if the next is none of `marks`.
char TakeMark(std::string_view& text, std::string_view marks) {
  if (text.empty() || marks.find(text[0]) == std::string_view::npos) return '\0';
  return std::exchange(text, text.substr(1))[0];
}

std::optional<Digits> DigitsOf(std::string_view text, std::string_view points) {
  Digits number{.is_negative = TakeMark(text, "-") != 0, .whole = TakeDigits(text)};
  // 007.5 is a code.
  if (number.whole.size() > 1 && number.whole[0] == '0') return std::nullopt;
  const bool has_point = TakeMark(text, points) != 0;
  number.fraction = TakeDigits(text);
  // NumPy writes 1.e-05, but "1." alone may be an ordinal.
  if (number.fraction.empty() && (number.whole.empty() || text.empty())) return std::nullopt;
  char sign = '\0';
  if (TakeMark(text, "eE") != 0) {
    sign = TakeMark(text, "+-");
    const std::string_view digits = TakeDigits(text);
    if (digits.empty() || digits.size() > 3) return std::nullopt;
    for (const char digit : digits) number.exponent = 10 * number.exponent + (digit - '0');
    if (sign == '-') number.exponent = -number.exponent;
  }
  return text.empty() && (has_point || sign != 0) ? std::optional(number) : std::nullopt;
}

// With no exponent, and no zero that could be left out. It moves digits, so nothing is rounded.
std::string_view WriteOut(const Digits& number, std::string& text) {
  text.assign(number.whole).append(number.fraction);
  const size_t first = text.find_first_not_of('0');
  if (first == std::string::npos) return "0";
  text.resize(text.find_last_not_of('0') + 1);
  text.erase(0, first);
  const int64_t before_point =
      std::ssize(number.whole) + number.exponent - static_cast<int64_t>(first);
  if (before_point <= 0) {
    text.insert(0, -before_point, '0').insert(0, "0.");
  } else if (before_point < std::ssize(text)) {
    text.insert(before_point, ".");
  } else {
    text.resize(before_point, '0');
  }
  if (number.is_negative) text.insert(0, "-");
  return text;
}

// A float that was widened, or a double that was printed in full, has digits that its shortest text
// lacks. Whole numbers are left alone, as they may be ids.
std::string_view Shortest(std::string_view plain, std::string& scratch) {
  constexpr size_t kFloatDigits = std::numeric_limits<float>::max_digits10;
  constexpr size_t kDoubleDigits = std::numeric_limits<double>::max_digits10;
  if (plain.size() <= kFloatDigits || plain.find('.') == std::string_view::npos) return plain;
  const size_t digits =
      std::ranges::count_if(plain.substr(plain.find_first_not_of("-0.")), absl::ascii_isdigit);
  double value = 0;
  if (digits <= kFloatDigits || digits > kDoubleDigits ||
      std::from_chars(plain.begin(), plain.end(), value).ec != std::errc() ||
      value == std::floor(value))
    return plain;
  std::array<char, 32> buffer;
  const auto print = [&](auto x) {
    return std::to_chars(buffer.begin(), buffer.end(), x, std::chars_format::scientific).ptr;
  };
  const auto narrow = static_cast<float>(value);
  return WriteOut(*DigitsOf({buffer.data(), narrow == value ? print(narrow) : print(value)}, "."),
                  scratch);
}

// 05:00:00.250 is 05:00:00.25, whatever its unit was.
std::optional<std::string_view> TimeOfDay(std::string_view text) {
  std::string_view rest = text;
  for (const char* mark : {":", ":", "."}) {
    if (TakeDigits(rest).size() != 2 || TakeMark(rest, mark) == 0) return std::nullopt;
  }
  if (TakeDigits(rest).empty() || !rest.empty()) return std::nullopt;
  text = text.substr(0, text.find_last_not_of('0') + 1);
  return text.ends_with('.') ? text.substr(0, text.size() - 1) : text;
}

std::optional<std::string_view> Word(std::string_view text) {
  // "NA" and "None" are not among these, as they are also a country and a choice.
  for (const std::string_view null : {"\\N", "NaN", "nan", "NaT", "<NA>", "null", "NULL"}) {
    if (text == null) return "";
  }
  for (const std::string_view word : {"true", "false"}) {
    if (IsOneOf(text, {word})) return word;
  }
  if (text == "Infinity") return "inf";
  return std::nullopt;
}

}  // namespace

std::string_view Respell(std::string_view text, DateOrder order, std::string& scratch) {
  constexpr size_t kShortestDate = 6;
  if (const auto word = MayBeAWord(text) ? Word(text) : std::nullopt) return *word;
  if (text == "-Infinity") return "-inf";
  if (text == "-0") return "0";
  if (const std::optional<Digits> number = DigitsOf(text, "."))
    return Shortest(WriteOut(*number, scratch), scratch);
  if (text.size() < kShortestDate || IsPlainValue(text)) return text;
  if (const std::optional<std::string_view> clock = TimeOfDay(text)) return *clock;
  const WrittenTime time = ParseTime(text, order);
  if (time.kind != WrittenTime::kTime || time.is_doubtful) return text;
  return scratch = UtcText(time);
}

bool IsRoundedId(std::string_view text) {
  // A spreadsheet writes out the numbers below this power of ten. Programs write a small e, or no
  // plus sign.
  constexpr int kLeastExponent = 11;
  if (text.find("E+") == std::string_view::npos) return false;
  const std::optional<Digits> number = DigitsOf(text, ".,");
  return number && number->whole.size() == 1 && number->exponent >= kLeastExponent &&
         std::ssize(number->fraction) < number->exponent;
}

}  // namespace oarlock
