#include "data/formats/times.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include "data/formats/cell_text.h"
#include "data/formats/numbers.h"

namespace oarlock {
namespace {

constexpr size_t kLongestTime = 80;
constexpr int kFractionDigits = 9;

constexpr std::array<std::string_view, 12> kMonths = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays = {
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};
// Those of RFC 2822, and a few more that have only one meaning. Each has its hours from UTC.
constexpr std::array<std::pair<std::string_view, int>, 14> kZones = {{{"z", 0},
                                                                      {"utc", 0},
                                                                      {"gmt", 0},
                                                                      {"est", -5},
                                                                      {"edt", -4},
                                                                      {"cst", -6},
                                                                      {"cdt", -5},
                                                                      {"mst", -7},
                                                                      {"mdt", -6},
                                                                      {"pst", -8},
                                                                      {"pdt", -7},
                                                                      {"cet", 1},
                                                                      {"cest", 2},
                                                                      {"jst", 9}}};

// Takes the pieces of a time from the front of a text. A call that fails takes nothing.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool at_end() const { return rest_.empty(); }
  size_t digits() const {
    return std::ranges::find_if_not(rest_, absl::ascii_isdigit) - rest_.begin();
  }
  bool Sees(char mark) const { return rest_.starts_with(mark); }
  bool SeesClock() const { return digits() > 0 && rest_.substr(digits()).starts_with(':'); }

  // Of `least` digits, or of more up to `most`.
  bool Number(size_t least, size_t most, int& number) {
    const size_t count = std::min(digits(), most);
    if (count < least) return false;
    number = 0;
    for (const char digit : rest_.substr(0, count)) number = number * 10 + (digit - '0');
    rest_.remove_prefix(count);
    return true;
  }

  // The byte, or 0 if the next is none of `marks`.
  char Mark(std::string_view marks) {
    if (rest_.empty() || marks.find(rest_[0]) == std::string_view::npos) return '\0';
    return std::exchange(rest_, rest_.substr(1))[0];
  }

  bool Word(std::string_view word) {
    if (!absl::StartsWithIgnoreCase(AbslView(rest_), AbslView(word))) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void SkipSpaces() {
    while (Mark(" ") != 0 || Word("\u202F") || Word("\u00A0")) {
    }
  }

  // One of `names`, whole or cut to three letters. `number` counts from 1.
  bool Name(std::span<const std::string_view> names, int& number) {
    if (rest_.empty() || !absl::ascii_isalpha(rest_[0])) return false;
    const auto takes = [&](std::string_view name) { return Word(name) || Word(name.substr(0, 3)); };
    const auto found = std::ranges::find_if(names, takes);
    number = static_cast<int>(found - names.begin()) + 1;
    return found != names.end();
  }

  // Java, JavaScript and Go add the zone's name to its offset, as in +01:00[Europe/Paris].
  void SkipNameOfZone() {
    const std::string_view name = Trim(rest_);
    const bool is_enclosed = (name.starts_with('[') && name.ends_with(']')) ||
                             (name.starts_with('(') && name.ends_with(')'));
    if (is_enclosed || std::ranges::all_of(name, absl::ascii_isupper)) rest_ = {};
  }

 private:
  std::string_view rest_;
};

std::optional<int32_t> TakeOffset(Scanner& text) {
  Scanner rest = text;
  const char sign = rest.Mark("+-");
  int hours = 0;
  int minutes = 0;
  if (sign == 0 || !rest.Number(1, 2, hours)) return std::nullopt;
  if ((rest.Mark(":") != 0 || rest.digits() > 0) && !rest.Number(2, 2, minutes))
    return std::nullopt;
  if (hours > 18 || minutes > 59) return std::nullopt;
  text = rest;
  return (sign == '-' ? -60 : 60) * (60 * hours + minutes);
}

class TimeParser {
 public:
  TimeParser(std::string_view text, DateOrder order) : text_(text), order_(order) {}

  WrittenTime Parse() && {
    if (int weekday = 0; text_.Name(kWeekdays, weekday)) {
      text_.Mark(",");
      text_.SkipSpaces();
    }
    if (!TakeDate()) return {};
    if (!has_clock_ && !text_.at_end()) {
      if (text_.Mark("T ,:_") == 0) return {};
      text_.SkipSpaces();
      if (!TakeClock()) return {};
    }
    time_.civil = absl::CivilSecond(year_, month_, day_, hour_, minute_, second_);
    // The constructor turns 30 February into a day of March.
    if (!text_.at_end() || time_.civil.day() != day_ || time_.civil.month() != month_) return {};
    time_.is_doubtful &= !has_clock_;
    time_.kind = is_ambiguous_ ? WrittenTime::kAmbiguous : WrittenTime::kTime;
    return time_;
  }

 private:
  bool TakeDate() {
    if (text_.Name(kMonths, month_)) return TakeRestAfterMonth();
    if (text_.digits() == 8) {
      return text_.Number(4, 4, year_) && text_.Number(2, 2, month_) && text_.Number(2, 2, day_) &&
             text_.Mark("T") != 0 && TakeClock();
    }
    if (text_.digits() == 4) {
      text_.Number(4, 4, year_);
      const char mark = text_.Mark("-/.");
      return mark != 0 && text_.Number(1, 2, month_) && text_.Mark({&mark, 1}) != 0 &&
             text_.Number(1, 2, day_);
    }
    if (!text_.Number(1, 2, day_)) return false;
    const char mark = text_.Mark("-/. ");
    if (mark == 0) return false;
    const bool is_named = text_.Name(kMonths, month_);
    if (!is_named && (mark == ' ' || !text_.Number(1, 2, month_))) return false;
    // Nobody writes the month first with points.
    if (!is_named && mark != '.') OrderDayAndMonth();
    if (text_.Mark({&mark, 1}) == 0 || !TakeYear()) return false;
    time_.is_doubtful &= mark != '/' && !is_named;
    return true;
  }

  // "Mar 1, 2026", or "Mar 1 05:00:00 +0000 2026".
  bool TakeRestAfterMonth() {
    text_.Mark(".");
    text_.SkipSpaces();
    if (!text_.Number(1, 2, day_) || text_.Mark(", ") == 0) return false;
    text_.SkipSpaces();
    if (text_.SeesClock() && !TakeClock()) return false;
    text_.SkipSpaces();
    return text_.Number(4, 4, year_);
  }

  bool TakeYear() {
    constexpr int kFirstOfLastCentury = 69;  // As POSIX has it.
    if (text_.digits() == 4) return text_.Number(4, 4, year_);
    if (text_.digits() != 2) return false;
    text_.Number(2, 2, year_);
    year_ += year_ < kFirstOfLastCentury ? 2000 : 1900;
    time_.is_doubtful = true;
    return true;
  }

  // The first number is in `day_`, and the second in `month_`.
  void OrderDayAndMonth() {
    if (day_ > 12) time_.shown = DateOrder::kDayFirst;
    if (month_ > 12) time_.shown = DateOrder::kMonthFirst;
    const DateOrder order = order_ == DateOrder::kUnknown ? time_.shown : order_;
    is_ambiguous_ = order == DateOrder::kUnknown && day_ != month_;
    if (order == DateOrder::kMonthFirst) std::swap(day_, month_);
  }

  bool TakeClock() {
    has_clock_ = true;
    if (!text_.Number(1, 2, hour_)) return false;
    for (int* part : {&minute_, &second_}) {
      if (text_.Mark(":") == 0 && text_.digits() == 0) break;
      if (!text_.Number(2, 2, *part)) return false;
      if (part == &second_ && text_.Mark(".,") != 0 && !TakeFraction()) return false;
    }
    text_.SkipSpaces();
    if (const bool is_morning = text_.Word("am"); is_morning || text_.Word("pm")) {
      if (hour_ < 1 || hour_ > 12) return false;
      hour_ = hour_ % 12 + (is_morning ? 0 : 12);
      text_.SkipSpaces();
    }
    for (const auto& [name, hours] : kZones) {
      if (!time_.offset_seconds && text_.Word(name)) time_.offset_seconds = 3600 * hours;
    }
    if (const std::optional<int32_t> offset = TakeOffset(text_)) {
      time_.offset_seconds = offset;
      text_.SkipNameOfZone();
    } else if (time_.offset_seconds && text_.Sees('[')) {
      text_.SkipNameOfZone();
    }
    if (second_ == 60) second_ = 59;  // A leap second.
    return hour_ < 24 && minute_ < 60 && second_ < 60;
  }

  bool TakeFraction() {
    const size_t digits = text_.digits();
    if (!text_.Number(1, kFractionDigits, time_.nanoseconds)) return false;
    for (size_t i = digits; i < kFractionDigits; ++i) time_.nanoseconds *= 10;
    return true;
  }

  Scanner text_;
  DateOrder order_;
  WrittenTime time_;
  int year_ = 0;
  int month_ = 0;
  int day_ = 0;
  int hour_ = 0;
  int minute_ = 0;
  int second_ = 0;
  bool has_clock_ = false;
  bool is_ambiguous_ = false;
};

// Each unit covers the years from 1973 to 5138, so their counts do not overlap.
WrittenTime FromCount(std::string_view text) {
  constexpr double kMostSeconds = 1e11;
  const Number number = ParseNumber(text, Decimal::kUnknown);
  if (number.kind != Number::kFinite || !absl::ascii_isdigit(text.back())) return {};
  absl::Duration unit = absl::Seconds(1);
  while (std::abs(number.value) >= kMostSeconds * static_cast<double>(absl::Seconds(1) / unit)) {
    if (unit == absl::Nanoseconds(1)) return {};
    unit /= 1000;
  }
  int64_t whole = 0;
  // A double has the digits of microseconds, but not those of nanoseconds.
  const absl::Duration since_1970 =
      absl::SimpleAtoi(AbslView(text), &whole)
          ? unit * whole
          : absl::Microseconds(std::llround(number.value * absl::ToDoubleMicroseconds(unit)));
  const absl::TimeZone::CivilInfo utc = absl::UTCTimeZone().At(absl::UnixEpoch() + since_1970);
  return {.kind = WrittenTime::kTime,
          .civil = utc.cs,
          .nanoseconds = static_cast<int32_t>(absl::ToInt64Nanoseconds(utc.subsecond)),
          .offset_seconds = 0};
}

}  // namespace

absl::Time WrittenTime::In(absl::TimeZone zone) const {
  const absl::Time whole =
      offset_seconds ? absl::FromUnixSeconds(civil - absl::CivilSecond() - *offset_seconds)
                     : zone.At(civil).pre;
  return whole + absl::Nanoseconds(nanoseconds);
}

WrittenTime ParseTime(std::string_view text, DateOrder order) {
  return text.size() > kLongestTime ? WrittenTime() : TimeParser(text, order).Parse();
}

WrittenTime ParseTimeOrCount(std::string_view text, DateOrder order) {
  const std::string_view whole = text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
  const bool is_whole = std::ranges::all_of(whole, absl::ascii_isdigit);
  WrittenTime time;
  if (Scanner(text).SeesClock()) {
    time = ParseTime(Cat("1970-01-01 ", text), order);
    time.has_date = false;
  } else if (!is_whole) {
    time = ParseTime(text, order);
  } else if ((whole.size() == 8 || whole.size() == 14) &&
             (whole.starts_with("19") || whole.starts_with("20"))) {
    time =
        ParseTime(Cat(whole.substr(0, 8), "T", whole.size() == 8 ? "00" : whole.substr(8)), order);
  }
  return time.kind != WrittenTime::kBad || whole.empty() ? time
                                                         : FromCount(is_whole ? whole : text);
}

std::string UtcText(const WrittenTime& time) {
  const absl::CivilSecond utc = time.civil - time.offset_seconds.value_or(0);
  std::string text = absl::StrFormat("%04d-%02d-%02d", utc.year(), utc.month(), utc.day());
  if (utc == absl::CivilDay(utc) && time.nanoseconds == 0) return text;
  absl::StrAppendFormat(&text, " %02d:%02d:%02d", utc.hour(), utc.minute(), utc.second());
  if (time.nanoseconds == 0) return text;
  absl::StrAppendFormat(&text, ".%09d", time.nanoseconds);
  text.resize(text.find_last_not_of('0') + 1);
  return text;
}

StatusOr<absl::TimeZone> TimeZoneNamed(const std::string& name) {
  Scanner text(name);
  if (const std::optional<int32_t> offset = TakeOffset(text); offset && text.at_end())
    return absl::FixedTimeZone(*offset);
  // The library would also open any path, and take "localtime" for the machine's own zone.
  const auto is_of_a_name = [](char c) {
    return absl::ascii_isalnum(c) || c == '/' || c == '_' || c == '-' || c == '+';
  };
  absl::TimeZone zone;
  if (absl::ascii_isupper(name[0]) && std::ranges::all_of(name, is_of_a_name) &&
      absl::LoadTimeZone(name, &zone)) {
    return zone;
  }
  return Mistake("data.time_zone: this machine knows no zone ", Quote(name),
                 ". Give a name such as Europe/Berlin, which needs the package tzdata, or an "
                 "offset such as +08:00");
}

}  // namespace oarlock
