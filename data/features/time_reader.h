#pragma once

#include <optional>
#include <string>

#include "data/features/key_encoder.h"
#include "data/formats/times.h"

namespace oarlock {

// MySQL writes a missing time as zeros.
inline bool IsMissingTime(std::string_view text) {
  return text == "NaT" || text.starts_with("0000-00-00") ||
         ParseNumber(text, Decimal::kUnknown).kind == Number::kMissing;
}

// Reads the cells of a column of times, in a job's zone. It does not change once it is made.
class TimeReader {
 public:
  using Words = google::protobuf::RepeatedPtrField<std::string>;

  TimeReader(const pb::DataConfig& data, DateOrder order)
      : zone_(TimeZoneNamed(data.time_zone())), order_(order) {}

  // Returns why the cell is bad, or nothing. A time that is missing, or is one of those words,
  // leaves `time` empty.
  std::string Read(Values cell, const Words& missing, std::optional<absl::Time>& time) const;

  // For a time that Read gave.
  double PartOf(absl::Time time, pb::TimePart part) const;

 private:
  StatusOr<absl::TimeZone> zone_;
  DateOrder order_;
};

}  // namespace oarlock
