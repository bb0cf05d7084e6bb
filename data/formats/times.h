// Times, as programs and people write them. docs/reference/values.md lists the spellings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/time/time.h>

#include "base/status.h"

namespace oarlock {

// Of a date such as 03/04/2026. Where it is unknown, a date is read if only one order fits it.
enum class DateOrder : uint8_t { kUnknown, kDayFirst, kMonthFirst };

// A date, and perhaps a time of day and a zone.
struct WrittenTime {
  enum Kind : uint8_t {
    kTime,
    kAmbiguous,  // 03/04/2026 where the order is unknown.
    kBad
  };

  Kind kind = kBad;
  absl::CivilSecond civil;
  int32_t nanoseconds = 0;
  std::optional<int32_t> offset_seconds;  // From UTC.
  // Of a date such as 03/04/2026, the only order that fits it, if there is such a one.
  DateOrder shown = DateOrder::kUnknown;
  // A date alone with a year of two digits, such as 1.2.10, may as well be something else.
  bool is_doubtful = false;
  bool has_date = true;  // A time of day alone is one of 1 January 1970.

  // `zone` is for a time that has none of its own.
  absl::Time In(absl::TimeZone zone) const;
};

// Follows such a cell in a message.
inline constexpr std::string_view kAmbiguousDate =
    " may have the day or the month first; write it as YYYY-MM-DD. A job reads such a date by its "
    "data.date_order, day_first or month_first, and only in files that have that order";

// A plain number is not such a time. `text` must be trimmed.
WrittenTime ParseTime(std::string_view text, DateOrder order);

// For a cell that is known to hold a time, and so may also be a time of day, YYYYMMDD,
// YYYYMMDDhhmmss, or a count of seconds, milliseconds, microseconds or nanoseconds since 1970.
WrittenTime ParseTimeOrCount(std::string_view text, DateOrder order);

// In UTC, as "2026-03-01 05:00:00.25". Midnight is its date alone, as data frames write it.
std::string UtcText(const WrittenTime& time);

// Of a value of data.time_zone. A Mistake if this machine does not know the zone.
StatusOr<absl::TimeZone> TimeZoneNamed(const std::string& name);

}  // namespace oarlock
