// What the sampled cells of a column show of its single values.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/sample.h"

namespace oarlock {

// A column, read as one number a row.
struct NumberReading {
  std::vector<std::optional<double>> numbers;  // By row. None unless it is finite.
  std::vector<double> present;                 // In the rows' order.
  std::vector<double> distinct;                // Rising.
  std::vector<size_t> bad_rows;
  bool are_whole = true;   // And not below 0.
  bool has_codes = false;  // Such as 007, or more digits than a quantity has.
  bool has_units = false;  // A currency or percent sign, or an infinity, which no code has.

  // A few words among the numbers are damage.
  bool is_numeric() const {
    return !present.empty() && bad_rows.size() <= (present.size() + 170) / 200;
  }
};
NumberReading ReadNumbers(const std::vector<SampleCell>& cells);

// A column, read as one time a row.
struct TimeReading {
  std::vector<std::optional<double>> seconds;  // By row, since 1970, with no zone taken for UTC.
  std::vector<size_t> bad_rows;
  size_t written = 0;   // The times that are surely dates, and the others, such as plain numbers.
  size_t doubtful = 0;  //
  // Of the others: the times of day, and the numbers that as Unix seconds are within three years of
  // 1970.
  size_t clocks = 0;
  size_t small_counts = 0;
  std::set<DateOrder> shown;
  std::string ambiguous;  // One of the dates that the order left open, if any.

  bool has_few_bad_rows() const { return bad_rows.size() <= (written + doubtful + 170) / 200; }
  bool is_of_clocks() const { return 2 * clocks > written + doubtful && has_few_bad_rows(); }
  bool is_of_dates() const { return written > doubtful && has_few_bad_rows(); }
};
// Where the order is unknown and the cells show one, they are read in that.
TimeReading ReadTimes(const std::vector<SampleCell>& cells, DateOrder order);

// One of them if the cells are hours written as YYYYMMDDhh, which would be taken for Unix seconds.
std::string FirstRunTogetherHour(const std::vector<SampleCell>& cells);

// Above 0 if more of the cells show a decimal comma than a point, and below 0 if fewer do.
int64_t LeadOfDecimalComma(const std::vector<SampleCell>& cells);

// One of the ids that a spreadsheet has rounded, if there are more than damage would leave.
std::string FirstRoundedId(const std::vector<SampleCell>& cells);

// Whether one spelling for each number would join values that differ, such as the versions 1.1 and
// 1.10. In a job whose decimal mark is not a comma, it would also join 1,5 and 1,50.
bool NeedTheirSpelling(std::string_view name, const std::vector<SampleCell>& cells,
                       bool has_decimal_comma);

// Whether the values are mostly measurements, such as 12.5, $1,200, 3.2 kg and 47:18, and so many
// that as categories they would teach nothing.
bool AreManyMeasurements(const std::vector<SampleCell>& cells, std::string_view split);

}  // namespace oarlock
