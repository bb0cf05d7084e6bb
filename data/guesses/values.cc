#include "data/guesses/values.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include "data/features/time_reader.h"
#include "data/guesses/lists.h"
#include "data/guesses/names.h"

namespace oarlock {
namespace {

constexpr size_t kNone = std::string_view::npos;

Number NumberOf(std::string_view text) {
  const Number number = ParseNumber(text, Decimal::kUnknown);
  return number.kind == Number::kAmbiguous ? ParseNumber(text, Decimal::kPoint) : number;
}

// Of a number that ParseNumber has read.
bool HasUnit(std::string_view text) {
  const auto is_plain = [](char c) { return absl::ascii_isdigit(c) || c == '-' || c == '.'; };
  const bool has_digit = std::ranges::any_of(text, absl::ascii_isdigit);
  return has_digit && !(is_plain(text.back()) && (is_plain(text[0]) || text[0] == '+'));
}

// Its digits as 9, so that "0 days 7:53" is "9 days 9:99".
std::string ShapeOf(std::string_view text) {
  std::string shape(text);
  std::ranges::replace_if(shape, absl::ascii_isdigit, '9');
  return shape;
}

// As in "0 days 07:53:06". A bare 47:18 in a list is more likely a key and its weight.
bool HasClock(std::string_view text, bool is_in_list) {
  constexpr size_t kLongestTime = 80;
  const auto colons = std::ranges::count(text, ':');
  if (colons == 0 || colons > 3 || text.size() > kLongestTime) return false;
  const std::string shape = " " + ShapeOf(text);
  if (shape == " 9:99" || shape == " 99:99") return !is_in_list && text[text.size() - 2] < '6';
  return std::ranges::any_of(
      std::array{" 9:99:99", " 99:99:99", "9T99:99", "9999 99:99", "-99 99:99"},
      [&](const char* part) { return shape.find(part) != kNone; });
}

bool IsMeasurement(std::string_view text) {
  constexpr size_t kLongestUnit = 6;
  Number number = NumberOf(text);
  if (number.kind == Number::kFinite && HasUnit(text)) return true;
  const size_t unit = text.find_first_not_of("0123456789.,-");
  if (number.kind == Number::kBad && unit != kNone && text.size() - unit <= kLongestUnit &&
      text.find_first_of("0123456789", unit) == kNone) {
    number = NumberOf(text.substr(0, unit));
    // An id may end in letters too.
    if (number.kind == Number::kFinite && text[unit] == ' ') return true;
  }
  return number.kind == Number::kFinite && number.value != std::floor(number.value);
}

// Beside 987, a mark that always has three digits after it, as in 1.106, stands between thousands.
// Fractions would either all have three digits, or some would have fewer.
int64_t LeadByThousands(const std::vector<SampleCell>& cells) {
  constexpr size_t kLeastSmall = 10;  // Fewer may be codes for a missing number.
  constexpr int64_t kLeastMarked = 10;
  const auto has_mark = [](const SampleCell& cell) {
    return cell.size() == 1 && cell[0].find_first_of(".,") != kNone;
  };
  if (std::ranges::count_if(cells, has_mark) < kLeastMarked) return 0;
  std::set<double> small;
  int64_t lead = 0;
  for (const SampleCell& cell : cells) {
    const Number number = cell.size() == 1 ? ParseNumber(cell[0], Decimal::kEither) : Number();
    if (number.kind == Number::kAmbiguous) lead += cell[0].find('.') != kNone ? 1 : -1;
    if (number.kind != Number::kFinite) continue;
    if (has_mark(cell) || std::abs(number.value) >= 1000) return 0;
    small.insert(number.value);
  }
  return small.size() >= kLeastSmall && std::abs(lead) >= kLeastMarked ? lead : 0;
}

}  // namespace

NumberReading ReadNumbers(const std::vector<SampleCell>& cells) {
  constexpr size_t kMostDigits = 15;
  NumberReading reading;
  reading.numbers.resize(cells.size());
  const bool has_comma = LeadOfDecimalComma(cells) > 0;
  for (size_t row = 0; row < cells.size(); ++row) {
    const SampleCell& cell = cells[row];
    if (cell.empty()) continue;
    Number number =
        cell.size() == 1 && has_comma ? ParseNumber(cell[0], Decimal::kComma) : Number();
    if (cell.size() == 1 && number.kind == Number::kBad) number = NumberOf(cell[0]);
    if (number.kind == Number::kBad) reading.bad_rows.push_back(row);
    reading.has_units |= number.kind == Number::kInfinite;
    if (number.kind != Number::kFinite) continue;
    reading.numbers[row] = reading.present.emplace_back(number.value);
    reading.are_whole &= number.value >= 0 && number.value == std::floor(number.value);
    const std::string_view text = cell[0];
    const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
    reading.has_units |= HasUnit(text);
    reading.has_codes |= std::ranges::all_of(digits, absl::ascii_isdigit) &&
                         (digits.size() > kMostDigits || (digits.size() > 1 && digits[0] == '0'));
  }
  reading.distinct = reading.present;
  std::ranges::sort(reading.distinct);
  const auto repeats = std::ranges::unique(reading.distinct);
  reading.distinct.erase(repeats.begin(), repeats.end());
  return reading;
}

TimeReading ReadTimes(const std::vector<SampleCell>& cells, DateOrder order) {
  constexpr int64_t kLeastUnixTime = 100'000'000;
  TimeReading reading;
  reading.seconds.resize(cells.size());
  for (size_t row = 0; row < cells.size(); ++row) {
    const SampleCell& cell = cells[row];
    if (cell.empty() || IsMissingTime(cell[0])) continue;
    const WrittenTime time = cell.size() == 1 ? ParseTimeOrCount(cell[0], order) : WrittenTime();
    if (time.kind == WrittenTime::kBad) {
      reading.bad_rows.push_back(row);
      continue;
    }
    const bool is_count = ParseTime(cell[0], order).kind == WrittenTime::kBad;
    reading.clocks += time.has_date ? 0 : 1;
    reading.small_counts +=
        is_count && time.has_date && std::abs(time.civil - absl::CivilSecond()) < kLeastUnixTime
            ? 1
            : 0;
    ++(is_count || time.is_doubtful ? reading.doubtful : reading.written);
    if (time.shown != DateOrder::kUnknown) reading.shown.insert(time.shown);
    if (time.kind == WrittenTime::kAmbiguous && reading.ambiguous.empty())
      reading.ambiguous = cell[0];
    reading.seconds[row] = absl::ToDoubleSeconds(time.In(absl::UTCTimeZone()) - absl::UnixEpoch());
  }
  if (order != DateOrder::kUnknown || reading.shown.size() != 1) return reading;
  return ReadTimes(cells, *reading.shown.begin());
}

std::string FirstRunTogetherHour(const std::vector<SampleCell>& cells) {
  std::set<std::string_view> hours;
  for (const SampleCell& cell : cells) {
    if (cell.empty()) continue;
    if (cell[0].size() != 10 || !cell[0].starts_with("20") ||
        ParseTime(Cat(cell[0].substr(0, 8), "T", cell[0].substr(8)), DateOrder::kUnknown).kind !=
            WrittenTime::kTime) {
      return "";
    }
    hours.insert(cell[0]);
  }
  return hours.empty() ? "" : std::string(*hours.begin());
}

int64_t LeadOfDecimalComma(const std::vector<SampleCell>& cells) {
  int64_t lead = 0;
  for (const SampleCell& cell : cells) {
    const Decimal shown = cell.size() == 1 ? DecimalShownBy(cell[0]) : Decimal::kUnknown;
    if (shown != Decimal::kUnknown) lead += shown == Decimal::kComma ? 1 : -1;
  }
  return lead != 0 ? lead : LeadByThousands(cells);
}

std::string FirstRoundedId(const std::vector<SampleCell>& cells) {
  const auto is_rounded = [](const SampleCell& cell) {
    return cell.size() == 1 && IsRoundedId(cell[0]);
  };
  if (100 * std::ranges::count_if(cells, is_rounded) <= std::ssize(cells)) return "";
  return std::ranges::find_if(cells, is_rounded)->front();
}

bool NeedTheirSpelling(std::string_view name, const std::vector<SampleCell>& cells,
                       bool has_decimal_comma) {
  bool has_fraction = false;
  bool has_three_parts = false;
  for (const SampleCell& cell : cells) {
    if (cell.size() != 1 || cell[0].find_first_not_of("0123456789.,") != kNone) continue;
    const std::string_view text = cell[0];
    if (!has_decimal_comma && text.find(',') != kNone) return true;
    const auto points = std::ranges::count(text, '.');
    has_fraction |= points == 1 && CanonicalText(text).find('.') != kNone;
    has_three_parts |= points > 1;
  }
  return has_fraction && (has_three_parts || IsNamedAsVersion(name));
}

bool AreManyMeasurements(const std::vector<SampleCell>& cells, std::string_view split) {
  constexpr size_t kLeastDistinct = 1000;
  absl::flat_hash_set<std::string> distinct;
  for (const SampleCell& cell : cells) {
    for (std::string& item : ItemsOf(cell, split)) distinct.insert(std::move(item));
  }
  const auto is_one = [&](const std::string& text) {
    return HasClock(text, !split.empty()) || IsMeasurement(text);
  };
  return distinct.size() >= kLeastDistinct &&
         2 * std::ranges::count_if(distinct, is_one) > std::ssize(distinct);
}

}  // namespace oarlock
