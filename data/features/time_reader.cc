#include "data/features/time_reader.h"

#include <algorithm>

namespace oarlock {
namespace {

int WeekdayOf(absl::CivilDay day) { return static_cast<int>(absl::GetWeekday(day)) + 1; }

// Spreadsheets count the days since 1900. As Unix seconds, these would all be of one day in 1970.
bool MayBeSerialDay(std::string_view text, const WrittenTime& time) {
  constexpr int64_t kYear1954 = 20'000;
  constexpr int64_t kYear2119 = 80'000;
  const int64_t count = time.civil - absl::CivilSecond();
  return count >= kYear1954 && count < kYear2119 &&
         ParseNumber(text, Decimal::kUnknown).kind == Number::kFinite;
}

}  // namespace

std::string TimeReader::Read(Values cell, const Words& missing,
                             std::optional<absl::Time>& time) const {
  time.reset();
  if (!zone_.ok()) return Message(zone_.status());
  if (cell.size() > 1) return Cat("it has ", cell.size(), " values, not 1");
  const std::string_view text = cell.empty() ? "" : Trim(cell[0]);
  if (!missing.empty() && std::ranges::count(missing, FoldCase(text)) > 0) return {};
  // The time of day that such a number stood for is lost.
  if (IsRoundedId(text)) return Cat(Quote(text), " is a time that a spreadsheet has rounded");
  const WrittenTime written = ParseTimeOrCount(text, order_);
  if (MayBeSerialDay(text, written))
    return Cat(Quote(text), " may be a spreadsheet's count of days; format the column as dates");
  if (written.kind == WrittenTime::kTime) time = written.In(*zone_);
  if (time || IsMissingTime(text)) return {};
  if (written.kind == WrittenTime::kAmbiguous) return Cat(Quote(text), kAmbiguousDate);
  if (ParseTime(text, DateOrder::kUnknown).kind == WrittenTime::kTime)
    return Cat(Quote(text), " has the day and the month in another order than data.date_order");
  return Cat(Quote(text), " is not a time, such as 2026-03-01 17:30:00");
}

double TimeReader::PartOf(absl::Time time, pb::TimePart part) const {
  constexpr int kThursday = 4;
  const absl::CivilSecond civil = absl::ToCivilSecond(time, *zone_);
  const absl::CivilDay day(civil);
  switch (part) {
    case pb::TIME_PART_MINUTE:
      return civil.minute();
    case pb::TIME_PART_HOUR:
      return civil.hour();
    case pb::TIME_PART_WEEKDAY:
      return WeekdayOf(day);
    case pb::TIME_PART_DAY:
      return civil.day();
    case pb::TIME_PART_WEEK: {
      // By ISO 8601, a week belongs to the year of its Thursday.
      const int weeks_before = (absl::GetYearDay(day + (kThursday - WeekdayOf(day))) - 1) / 7;
      return weeks_before + 1;
    }
    case pb::TIME_PART_MONTH:
      return civil.month();
    case pb::TIME_PART_YEAR:
      return static_cast<double>(civil.year());
    case pb::TIME_PART_UNIX:
      break;
  }
  return absl::ToDoubleSeconds(time - absl::UnixEpoch());
}

}  // namespace oarlock
