#include "init/roles.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "data/features/key_encoder.h"
#include "data/formats/numbers.h"
#include "data/guesses/lists.h"
#include "data/guesses/names.h"

namespace oarlock {
namespace {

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

// A quantity that repeats so often lies close to its neighbours, or is round, as prices are.
bool AreScatteredCodes(const NumberReading& reading) {
  constexpr size_t kLeastCodes = 13;
  const std::vector<double>& values = reading.distinct;
  if (values.size() < kLeastCodes || reading.present.size() < 3 * values.size()) return false;
  size_t far_apart = 0;
  std::array<size_t, 10> last_digits{};
  for (size_t i = 1; i < values.size(); ++i) {
    far_apart += values[i] - values[i - 1] >= 10 ? 1 : 0;
    ++last_digits[static_cast<size_t>(std::fmod(values[i], 10))];
  }
  return 2 * far_apart > values.size() &&
         2 * (last_digits[0] + last_digits[5] + last_digits[9]) < values.size();
}

// Words such as "unknown" among many numbers. None if they are too many for that.
std::vector<std::string> WordsForMissing(const SurveyColumn& column, const NumberReading& reading) {
  constexpr size_t kMostWords = 5;
  constexpr size_t kLeastNumbers = 30;
  std::set<std::string> words;
  for (const size_t row : reading.bad_rows) {
    const std::string& text = column.cells[row][0];
    words.insert(FoldCase(text));
    // 90+ and <1 say something of the size.
    if (words.size() > kMostWords ||
        (std::ranges::any_of(text, absl::ascii_isdigit) && text != "#DIV/0!") || !IsAscii(text))
      return {};
  }
  if (reading.distinct.size() < kLeastNumbers) return {};
  return {words.begin(), words.end()};
}

// Plain numbers are times only by their name, and if they fall in the years that logs are from.
bool AreTimes(const std::string& name, const TimeReading& times) {
  constexpr double kYear1990 = 631152000;
  constexpr double kYear2100 = 4102444800;
  constexpr size_t kLeastClocks = 50;  // Fewer make good categories.
  if (times.is_of_dates()) return true;
  if (times.is_of_clocks())
    return std::set(times.seconds.begin(), times.seconds.end()).size() >= kLeastClocks;
  const auto is_likely = [](std::optional<double> x) {
    return x && *x >= kYear1990 && *x < kYear2100;
  };
  const size_t likely = std::ranges::count_if(times.seconds, is_likely);
  return IsNamedAsTime(name) && !IsNamedAsIdentifier(name) && times.has_few_bad_rows() &&
         10 * likely > 9 * (times.written + times.doubtful);
}

bool AreCategories(const std::string& name, const NumberReading& reading, const Classes& classes) {
  constexpr size_t kFewValues = 12;
  if (IsNamedAsQuantity(name) || reading.has_units) return false;
  if (reading.has_codes) return true;
  if (!AreWholeOrMarkedMissing(reading)) return false;
  if (IsNamedAsIdentifier(name)) return true;
  const size_t count = reading.distinct.size();
  return (count > 2 && count <= kFewValues && 10 * count <= reading.present.size()) ||
         AreScatteredCodes(reading) || IsRough(reading.numbers, classes);
}

bool HasControlByte(std::string_view value) {
  return std::ranges::any_of(
      value, [](uint8_t c) { return c < ' ' && c != kMapMark && (c < '\t' || c > '\r'); });
}

constexpr std::array kKeyEndBytes = {':', kMapMark};
constexpr std::string_view kKeyEnds(kKeyEndBytes.data(), kKeyEndBytes.size());

// The number of a KEY:NUMBER.
std::optional<double> WeightOf(std::string_view item) {
  const size_t colon = item.find_last_of(kKeyEnds);
  if (colon == std::string_view::npos) return std::nullopt;
  const Number number = ParseNumber(item.substr(colon + 1), Decimal::kPoint);
  return number.kind == Number::kFinite ? std::optional(number.value) : std::nullopt;
}

class RoleGuesser {
 public:
  RoleGuesser(const Survey& survey, const SurveyColumn& column, const Classes& classes,
              DateOrder order)
      : survey_(survey),
        column_(column),
        classes_(classes),
        order_(order),
        role_{.column = &column} {}

  ColumnRole Guess() && {
    const FormatTraits& format = *survey_.format;
    if (!column_.unusable.empty()) {
      Ignore(column_.unusable);
      if (!column_.name.empty()) Warn("is left out: ", column_.unusable);
    } else if (const std::vector<std::string>& fixed = format.columns; !fixed.empty()) {
      const auto position = std::ranges::find(fixed, column_.name) - fixed.begin();
      const bool is_dense = position > 0 && position <= format.dense_columns;
      is_dense ? MakeDense(ReadNumbers(column_.cells)) : MakeSparse();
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
    const std::vector<SampleCell>& cells = column_.cells;
    if (column_.is_list) return GuessList();
    if (TimeReading times = ReadTimes(cells, order_); AreTimes(column_.name, times) &&
                                                      FirstRunTogetherHour(cells).empty() &&
                                                      FirstRoundedId(cells).empty())
      return MakeTime(std::move(times));
    NumberReading reading = ReadNumbers(cells);
    if (NeedTheirSpelling(column_.name, cells, /*has_decimal_comma=*/true) &&
        (IsNamedAsVersion(column_.name) || !reading.is_numeric()) &&
        !AreManyMeasurements(cells, "")) {
      MakeCategory();
      role_.as_text = role_.kind == ColumnRole::kSparse;
      return;
    }
    std::vector<std::string> missing;
    if (!reading.is_numeric()) missing = WordsForMissing(column_, reading);
    if (!missing.empty()) reading.bad_rows.clear();
    if (!reading.is_numeric()) return GuessList();
    if (AreRowNumbers(reading, survey_) && !IsNamedAsQuantity(column_.name))
      return IgnoreAsUnique();
    // Once they are rounded, ids no longer look like codes.
    const std::string rounded = FirstRoundedId(cells);
    if (!rounded.empty() && !IsNamedAsQuantity(column_.name)) {
      role_.refusal = InColumn(column_.name, Quote(rounded), kRoundedId);
    } else if (AreCategories(column_.name, reading, classes_)) {
      MakeCategory();
    } else {
      MakeDense(reading);
      role_.missing = std::move(missing);
    }
  }

  // Or else a category.
  void GuessList() {
    const std::vector<SampleCell>& cells = column_.cells;
    if (const VectorShape shape = GuessVectorShape(cells); shape.size > 0) return MakeVector(shape);
    if (!column_.is_list && AreManyMeasurements(cells, "")) return IgnoreAsMeasurements();
    if (!column_.is_list) role_.split = GuessSplit(cells);
    if (!column_.is_list && role_.split.empty()) {
      MakeCategory();
      const NumberReading reading = ReadNumbers(cells);
      if (reading.present.size() > 4 * reading.bad_rows.size() && !reading.are_whole)
        Warn("cannot be dense: among its numbers is ", Quote(cells[reading.bad_rows[0]][0]));
      return;
    }
    role_.weighted = HasWeights();
    // As in libsvm, such a column holds many features, whose pairs matter.
    role_.interact = AreWeightMaps(cells, role_.split);
    if (!role_.weighted && AreManyMeasurements(cells, role_.split)) return IgnoreAsMeasurements();
    if (!role_.weighted) role_.padding = GuessPadding(cells, role_.split);
    MakeSparse();
  }

  void MakeTime(TimeReading times) {
    role_.kind = ColumnRole::kTime;
    role_.bad_rows = times.bad_rows;
    role_.auc_alone = AucAlone(times.seconds, classes_);
    if (!times.ambiguous.empty()) {
      role_.refusal =
          InColumn(column_.name, Quote(times.ambiguous), " may have the day or the month ",
                   "first; give --date-order day_first or month_first");
    }
    role_.times = std::move(times);
  }

  void IgnoreAsMeasurements() {
    const NumberReading reading = ReadNumbers(column_.cells);
    const SampleCell& cell = column_.cells[reading.bad_rows.empty() ? 0 : reading.bad_rows[0]];
    Ignore("its measurements cannot be read");
    Warn("is left out: it holds measurements, but ", Quote(absl::StrJoin(cell, ", ")),
         " is not one number or time. Mend the column, and run init again");
  }

  void MakeDense(const NumberReading& reading) {
    role_.kind = ColumnRole::kDense;
    role_.bad_rows = reading.bad_rows;
    role_.auc_alone = AucAlone(reading.numbers, classes_);
    if (reading.distinct.empty()) return;
    const double low = reading.distinct.front();
    const double high = reading.distinct.back();
    role_.note = absl::StrFormat("%.7g to %.7g", low, high);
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
    const bool is_text = !survey_.format->has_types;
    KeysByRow keys(survey_.rows);
    double largest_weight = 0;
    for (size_t row = 0; row < keys.size(); ++row) {
      bool is_bad = false;
      const std::vector<std::string> items = ItemsOf(column_.cells[row], role_.split);
      for (std::string_view item : items) {
        if (item == role_.padding) continue;
        if (const std::optional<double> weight = role_.weighted ? WeightOf(item) : std::nullopt) {
          largest_weight = std::max(largest_weight, std::abs(*weight));
          item = item.substr(0, item.find_last_of(kKeyEnds));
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
  DateOrder order_;
  ColumnRole role_;
};

}  // namespace

ColumnRole GuessRole(const Survey& survey, const SurveyColumn& column, const Classes& classes,
                     DateOrder order) {
  return RoleGuesser(survey, column, classes, order).Guess();
}

}  // namespace oarlock
