#include "init/roles.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include "data/features/keys.h"
#include "data/formats/numbers.h"
#include "init/lists.h"
#include "init/names.h"

namespace oarlock {
namespace {

// A column, read as one number a row.
struct NumberReading {
  Numbers numbers;
  std::vector<double> present;   // In the rows' order.
  std::vector<double> distinct;  // Rising.
  std::vector<size_t> bad_rows;
  bool are_whole = true;   // And not below 0.
  bool has_codes = false;  // Such as 007, or more digits than a quantity has.

  // A few words among the numbers are damage.
  bool is_numeric() const {
    return !present.empty() && bad_rows.size() <= (present.size() + 170) / 200;
  }
};

NumberReading ReadNumbers(const SurveyColumn& column) {
  constexpr size_t kMostDigits = 15;
  NumberReading reading;
  reading.numbers.resize(column.cells.size());
  for (size_t row = 0; row < column.cells.size(); ++row) {
    const SampleCell& cell = column.cells[row];
    if (cell.empty()) continue;
    Number number = cell.size() == 1 ? ParseNumber(cell[0], Decimal::kUnknown) : Number();
    if (number.kind == Number::kAmbiguous) number = ParseNumber(cell[0], Decimal::kPoint);
    if (number.kind == Number::kBad) reading.bad_rows.push_back(row);
    if (number.kind != Number::kFinite) continue;
    reading.numbers[row] = reading.present.emplace_back(number.value);
    reading.are_whole &= number.value >= 0 && number.value == std::floor(number.value);
    const std::string_view text = cell[0];
    const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
    reading.has_codes |= std::ranges::all_of(digits, absl::ascii_isdigit) &&
                         (digits.size() > kMostDigits || (digits.size() > 1 && digits[0] == '0'));
  }
  reading.distinct = reading.present;
  std::ranges::sort(reading.distinct);
  const auto repeats = std::ranges::unique(reading.distinct);
  reading.distinct.erase(repeats.begin(), repeats.end());
  return reading;
}

bool AreWholeOrMarkedMissing(const NumberReading& reading) {
  return std::ranges::all_of(reading.distinct,
                             [](double x) { return x >= -1 && x == std::floor(x); });
}

// Row numbers rise, also where each file starts them again; or they fill their range.
bool AreRowNumbers(const NumberReading& reading, const Survey& survey) {
  if (!reading.are_whole || reading.present.size() < 20) return false;
  size_t falls = 0;
  for (size_t i = 1; i < reading.present.size(); ++i) {
    falls += reading.present[i] <= reading.present[i - 1] ? 1 : 0;
  }
  const double range = reading.distinct.back() - reading.distinct.front();
  return (falls < survey.files.size() && 50 * falls < reading.present.size()) ||
         (reading.distinct.size() == survey.rows && range < 2.0 * survey.training_rows);
}

bool AreCategories(const std::string& name, const NumberReading& reading, const Classes& classes) {
  constexpr size_t kFewValues = 12;
  if (IsNamedAsQuantity(name)) return false;
  if (reading.has_codes) return true;
  if (!AreWholeOrMarkedMissing(reading)) return false;
  if (IsNamedAsIdentifier(name)) return true;
  const size_t count = reading.distinct.size();
  return (count > 2 && count <= kFewValues && 10 * count <= reading.present.size()) ||
         IsRough(reading.numbers, classes);
}

bool HasControlByte(std::string_view value) {
  return std::ranges::any_of(value, [](uint8_t c) { return c < ' ' && (c < '\t' || c > '\r'); });
}

bool IsBracketedOrEmpty(const SampleCell& cell) {
  return cell.empty() || (cell[0].starts_with('[') && cell[0].ends_with(']'));
}

// The number of a KEY:NUMBER.
std::optional<double> WeightOf(std::string_view item) {
  const size_t colon = item.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const Number number = ParseNumber(item.substr(colon + 1), Decimal::kPoint);
  return number.kind == Number::kFinite ? std::optional(number.value) : std::nullopt;
}

class RoleGuesser {
 public:
  RoleGuesser(const Survey& survey, const SurveyColumn& column, const Classes& classes)
      : survey_(survey), column_(column), classes_(classes), role_{.column = &column} {}

  ColumnRole Guess() && {
    const FormatTraits& format = *survey_.format;
    if (!column_.unusable.empty()) {
      Ignore(column_.unusable);
      if (!column_.name.empty()) Warn("is left out: ", column_.unusable);
    } else if (const std::vector<std::string>& fixed = format.columns; !fixed.empty()) {
      const auto position = std::ranges::find(fixed, column_.name) - fixed.begin();
      const bool is_dense = position > 0 && position <= format.dense_columns;
      is_dense ? MakeDense(ReadNumbers(column_)) : MakeSparse();
    } else if (!format.query_column.empty() && column_.name == format.query_column) {
      Ignore("it only groups the rows");
    } else if (format.is_weighted) {
      role_.weighted = true;
      role_.interact = !format.features_column.empty();
      MakeSparse();
    } else if (std::ranges::adjacent_find(column_.cells, std::not_equal_to()) ==
               column_.cells.end()) {
      Ignore(column_.cells[0].empty() ? "it is empty" : "it has one value");
    } else {
      GuessByValues();
    }
    return std::move(role_);
  }

 private:
  void GuessByValues() {
    const NumberReading reading = ReadNumbers(column_);
    if (reading.is_numeric() && !column_.is_list) {
      if (AreRowNumbers(reading, survey_) && !IsNamedAsQuantity(column_.name)) {
        IgnoreAsUnique();
      } else {
        AreCategories(column_.name, reading, classes_) ? MakeCategory() : MakeDense(reading);
      }
    } else if (const VectorShape shape = GuessVectorShape(column_.cells); shape.size > 0) {
      MakeVector(shape);
    } else if (role_.split = GuessSplit(column_.cells); column_.is_list || !role_.split.empty()) {
      role_.weighted = HasWeights();
      MakeSparse();
      if (!role_.split.empty() && std::ranges::all_of(column_.cells, IsBracketedOrEmpty)) {
        Warn("has brackets, which become part of each list's first and last values");
      }
    } else {
      MakeCategory();
      if (reading.present.size() > 4 * reading.bad_rows.size() && !reading.are_whole) {
        Warn("cannot be dense: among its numbers is ",
             Quote(column_.cells[reading.bad_rows[0]][0]));
      }
    }
  }

  void MakeDense(const NumberReading& reading) {
    constexpr double kLeastLogRange = 0.5;
    role_.kind = ColumnRole::kDense;
    role_.bad_rows = reading.bad_rows;
    role_.auc_alone = AucAlone(reading.numbers, classes_);
    if (reading.distinct.empty()) return;
    const double low = reading.distinct.front();
    const double high = reading.distinct.back();
    role_.note = absl::StrFormat("%.7g to %.7g", low, high);
    // Years, times and tiny rates would be all but constant after log1p.
    const auto squash = [](double x) { return std::copysign(std::log1p(std::abs(x)), x); };
    if (low < high && squash(high) - squash(low) < kLeastLogRange) role_.transform = "standardize";
  }

  void MakeVector(const VectorShape& shape) {
    constexpr double kLargestUnscaled = 10;
    role_.kind = ColumnRole::kDense;
    role_.size = shape.size;
    if (shape.largest <= kLargestUnscaled) role_.transform = "none";
  }

  // The smaller the share of rows that was sampled, the fewer of a value's repeats it shows.
  void MakeCategory() {
    constexpr size_t kLeastRows = 20;
    std::unordered_set<std::string_view> values;
    size_t filled = 0;
    for (const SampleCell& cell : column_.cells) {
      if (cell.empty()) continue;
      values.insert(cell[0]);
      ++filled;
    }
    const double sampled = static_cast<double>(survey_.runs.size()) / survey_.training_rows;
    const auto repeats = static_cast<double>(filled - values.size());
    MakeSparse();
    // One that is filled only for a class is a leak, and is reported as that.
    if (filled >= kLeastRows && 2 * filled > survey_.rows && repeats <= 0.02 * sampled * filled)
      IgnoreAsUnique();
  }

  void MakeSparse() {
    constexpr double kLargestWeight = 100;
    const bool is_text = survey_.format->is_text;
    KeysByRow keys(survey_.rows);
    double largest_weight = 0;
    for (size_t row = 0; row < keys.size(); ++row) {
      bool is_bad = false;
      for (std::string_view item : ItemsOf(column_.cells[row], role_.split)) {
        if (const std::optional<double> weight = role_.weighted ? WeightOf(item) : std::nullopt) {
          largest_weight = std::max(largest_weight, std::abs(*weight));
          item = item.substr(0, item.rfind(':'));
        }
        is_bad |= is_text && HasControlByte(item);
        keys[row].push_back(KeyOf(0, item));
      }
      if (keys[row].empty()) keys[row].push_back(KeyOf(0, ""));
      if (is_bad) role_.bad_rows.push_back(row);
    }
    if (10 * role_.bad_rows.size() > survey_.rows) {
      Ignore("it is not text");
      Warn("is left out: its values have control bytes");
      return;
    }
    role_.kind = ColumnRole::kSparse;
    role_.auc_alone = AucAlone(keys, classes_);
    role_.keys = EstimateDistinct(keys, survey_.runs, survey_.training_rows);
    const bool is_exact = std::ssize(survey_.runs) == survey_.training_rows;
    role_.note = Cat(is_exact ? "" : "about ", Count(role_.keys, "value"));
    if (largest_weight > kLargestWeight) {
      Warn("has weights up to ", largest_weight,
           ", which multiply its vectors; scale them to about 1");
    }
  }

  bool HasWeights() const {
    const auto has_weight = [](std::string_view item) { return WeightOf(item).has_value(); };
    return std::ranges::all_of(column_.cells, [&](const SampleCell& cell) {
      return std::ranges::all_of(ItemsOf(cell, role_.split), has_weight);
    });
  }

  void IgnoreAsUnique() {
    Ignore("it is unique per row");
    Warn("is unique per row, so it says nothing about new rows; it is left out");
  }

  void Ignore(std::string why) { role_ = {.column = &column_, .note = std::move(why)}; }

  template <typename... Parts>
  void Warn(const Parts&... parts) {
    role_.warning = Cat(Quote(column_.name), " ", parts...);
  }

  const Survey& survey_;
  const SurveyColumn& column_;
  const Classes& classes_;
  ColumnRole role_;
};

}  // namespace

ColumnRole GuessRole(const Survey& survey, const SurveyColumn& column, const Classes& classes) {
  return RoleGuesser(survey, column, classes).Guess();
}

}  // namespace oarlock
