#include "init/label.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "data/features/keys.h"
#include "data/features/label.h"
#include "data/formats/columns.h"
#include "data/formats/numbers.h"
#include "data/formats/unicode.h"
#include "data/guesses/names.h"
#include "data/guesses/values.h"

namespace oarlock {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kMostValuesOfALabel = 1000;

std::string Listed(const Names& names) {
  constexpr size_t kMostListed = 8;
  const auto quote = [](std::string* text, const std::string& name) { *text += Quote(name); };
  return absl::StrJoin(std::span(names).first(std::min(names.size(), kMostListed)), ", ", quote) +
         (names.size() > kMostListed ? " and more" : "");
}

std::string Spelling(std::string_view value) {
  KeyEncoder keys = KeyEncoder::OfDecoded({});
  return std::string(ClassText(value, keys).value_or(value));
}

// The spellings of one value: "Spam", "spam" and "spam.", or "1" and "true".
struct Value {
  std::set<std::string> spellings;
  int64_t rows = 0;
  bool is_known = false;  // To training, with no data.positive.

  const std::string& text() const { return *spellings.begin(); }
};

// The most common first. It stops once there are too many for a label.
std::vector<Value> ValuesOf(const SurveyColumn& column) {
  std::map<std::string_view, int64_t> counts;
  for (const SampleCell& cell : column.cells) {
    if (cell.size() == 1 && counts.size() < kMostValuesOfALabel) ++counts[cell[0]];
  }
  std::map<std::pair<bool, std::string>, Value> by_meaning;
  for (const auto& [text, rows] : counts) {
    const std::string spelling = Spelling(text);
    const std::optional<bool> known = ParseLabel(spelling);
    std::string meaning = known ? Cat(*known) : FoldCase(spelling);
    if (meaning.ends_with('.')) meaning.pop_back();
    Value& value = by_meaning[{known.has_value(), meaning}];
    value.spellings.insert(spelling);
    value.rows += rows;
    value.is_known = known.has_value();
  }
  std::vector<Value> values;
  values.reserve(by_meaning.size());
  for (auto& [meaning, value] : by_meaning) values.push_back(std::move(value));
  std::ranges::sort(values, [](const Value& a, const Value& b) {
    return std::tie(b.rows, a.text()) < std::tie(a.rows, b.text());
  });
  return values;
}

bool IsMissing(const Value& value) {
  return ParseNumber(value.text(), Decimal::kUnknown).kind == Number::kMissing;
}

// One or two values, or none if the column is not binary. Damage may have left a few others.
std::vector<Value> MainValues(const SurveyColumn& column) {
  std::vector<Value> values = ValuesOf(column);
  int64_t rows = 0;
  for (const Value& value : values) rows += value.rows;
  std::vector<Value> known;
  std::ranges::copy_if(values, std::back_inserter(known), &Value::is_known);
  int64_t strays = 0;
  if (known.size() == 2) {
    for (const Value& value : values) strays += value.is_known || IsMissing(value) ? 0 : value.rows;
    values = std::move(known);
  }
  for (; values.size() > 2; values.pop_back()) strays += values.back().rows;
  return strays <= (rows + 70) / 100 ? values : std::vector<Value>();
}

// Two classes, in most rows. -1, 0 and 1 together are three.
bool CouldBeLabel(const SurveyColumn& column) {
  if (!column.unusable.empty() || column.is_list) return false;
  const std::vector<Value> values = MainValues(column);
  if (values.size() != 2 || 2 * (values[0].rows + values[1].rows) < std::ssize(column.cells))
    return false;
  return std::ranges::none_of(values, [](const Value& value) {
    return IsMissing(value) || (value.spellings.contains("0") && value.spellings.contains("-1"));
  });
}

StatusOr<const SurveyColumn*> FindColumn(const Survey& survey, const std::string& name) {
  Names keys;
  keys.reserve(survey.columns.size());
  for (const SurveyColumn& column : survey.columns) keys.push_back(NameKey(column.name));
  const StatusOr<int> position = PositionOf(name, keys);
  if (!position.ok()) {
    return Mistake("the label is not in the data, which has ",
                   survey.has_made_up_names ? "no header and " : "", Message(position.status()));
  }
  const SurveyColumn& column = survey.columns[*position];
  if (column.unusable.empty()) return &column;
  return Mistake(Quote(name), " cannot be the label: ", column.unusable,
                 survey.files.size() > 1
                     ? ". A side table goes in the job file's data.join, and not here"
                     : "");
}

// Whole numbers from a short scale, as ratings are.
bool IsScale(const SurveyColumn& column) {
  constexpr size_t kMostSteps = 11;
  const NumberReading reading = ReadNumbers(column.cells);
  return reading.is_numeric() && reading.distinct.size() > 2 &&
         reading.distinct.size() <= kMostSteps &&
         reading.present.size() >= 10 * reading.distinct.size();
}

// A label of more than two values. Null if no column stands out.
const SurveyColumn* GuessOtherColumn(const Survey& survey,
                                     std::vector<const SurveyColumn*> columns) {
  std::erase_if(columns, [](const SurveyColumn* column) {
    return column->is_list || MainValues(*column).size() == 1 || CouldBeLabel(*column);
  });
  const auto merit = [](const SurveyColumn* column) {
    const bool is_target = IsNamedAsTarget(column->name) && ReadNumbers(column->cells).is_numeric();
    return std::tuple(IsNamedAsLabel(column->name), is_target, is_target && IsScale(*column));
  };
  // Of equals, the last is the likeliest.
  const auto best = std::ranges::max_element(columns.rbegin(), columns.rend(), {}, merit);
  if (best == columns.rend()) return nullptr;
  if (std::get<0>(merit(*best)) || std::get<1>(merit(*best))) return *best;
  std::erase_if(columns, [](const SurveyColumn* column) { return !IsScale(*column); });
  return survey.has_made_up_names && columns.size() == 1 ? columns[0] : nullptr;
}

StatusOr<const SurveyColumn*> GuessColumn(const Survey& survey, bool may_be_binary,
                                          bool may_be_other, Names& warnings) {
  std::vector<const SurveyColumn*> binary;
  std::vector<const SurveyColumn*> usable;
  for (const SurveyColumn& column : survey.columns) {
    // Its values must not make another column the label.
    if (NameKey(column.name) == "label") return FindColumn(survey, column.name);
    if (column.unusable.empty()) usable.push_back(&column);
    if (may_be_binary && CouldBeLabel(column)) {
      binary.push_back(&column);
    } else if (IsNamedAsLabel(column.name) && !column.unusable.empty()) {
      return FindColumn(survey, column.name);
    }
  }
  const SurveyColumn* other = may_be_other ? GuessOtherColumn(survey, usable) : nullptr;
  // Two words, such as M and F, yield to any name of a label, and 0 and 1 only to a sure one.
  const auto is_likelier = [&](const SurveyColumn* column) {
    return IsNamedAsLabel(column->name) ||
           (!IsNamedAsLabel(other->name) && MainValues(*column)[0].is_known);
  };
  if (other != nullptr && std::ranges::none_of(binary, is_likelier)) {
    if (!IsNamedAsLabel(other->name))
      warnings.push_back(
          Cat("the label ", Quote(other->name), " is a guess; --label names another"));
    return other;
  }
  if (binary.empty()) {
    return Mistake(
        "no column stands out as the label. Name one with --label; it may have two values, ",
        "many classes, or numbers for a regression");
  }
  const auto merit = [&](const SurveyColumn* column) {
    return std::tuple(IsNamedAsLabel(column->name), column == usable[0] || column == usable.back(),
                      MainValues(*column)[0].is_known, column == usable.back());
  };
  const SurveyColumn* best = std::ranges::max(binary, {}, merit);
  std::erase(binary, best);
  Names others;
  others.reserve(binary.size());
  for (const SurveyColumn* column : binary) others.push_back(column->name);
  if (!others.empty() && !IsNamedAsLabel(best->name) && !std::get<1>(merit(best))) {
    others.insert(others.begin(), best->name);
    return Mistake("the label could be any of ", Listed(others), "; name it with --label");
  }
  const auto is_rival = [&](const SurveyColumn* column) {
    return column != best && (IsNamedAsLabel(column->name) || !IsNamedAsLabel(best->name));
  };
  if (std::ranges::any_of(binary, is_rival) || !IsNamedAsLabel(best->name)) {
    warnings.push_back(Cat("the label ", Quote(best->name), " is a guess; --label names another",
                           others.empty() ? "" : ", such as ", Listed(others)));
  }
  return best;
}

Status GuessPositive(LabelChoice& label) {
  const std::string name = Quote(label.column->name);
  const std::vector<Value> values = MainValues(*label.column);
  if (!values.empty() && std::ranges::all_of(values, &Value::is_known)) return OkStatus();
  if (values.size() < 2) {
    Names seen;
    for (const Value& value : ValuesOf(*label.column)) seen.push_back(value.text());
    if (seen.empty()) return Mistake("the label ", name, " has no single value in any sampled row");
    return Mistake("the label ", name, " is not binary: it has ", Listed(seen),
                   ". Name each value that counts as 1 with --positive, or give --objective");
  }
  const Number common = ParseNumber(values[0].text(), Decimal::kUnknown);
  const Number rare = ParseNumber(values[1].text(), Decimal::kUnknown);
  const bool are_numbers = common.kind == Number::kFinite && rare.kind == Number::kFinite;
  const Value& positive = values[are_numbers && common.value > rare.value ? 0 : 1];
  label.positive.assign(positive.spellings.begin(), positive.spellings.end());
  label.warnings.push_back(Cat("in the label ", name, ", the ", are_numbers ? "greater" : "rarer",
                               " value, ", Quote(positive.text()),
                               ", counts as 1; --positive names another"));
  return OkStatus();
}

Status Classify(LabelChoice& label) {
  for (const SampleCell& cell : label.column->cells) {
    label.classes.push_back(ClassOf(cell, label.positive));
  }
  const auto ones = std::ranges::count(label.classes, std::optional(true));
  const auto zeros = std::ranges::count(label.classes, std::optional(false));
  const std::string name = Quote(label.column->name);
  if (ones == 0 && !label.positive.empty()) {
    return Mistake("no sampled row has ", Listed(label.positive), " in the label ", name);
  }
  if (ones == 0 || zeros == 0) {
    label.warnings.push_back(Cat("the label ", name, " is of one class in all sampled rows"));
  }
  label.note = absl::StrFormat("%.3g%% are positive", 100.0 * ones / (ones + zeros));
  return OkStatus();
}

// Numbers stand for classes where the name says so, or where they count from 0 and none is rare.
bool AreClassNumbers(const SurveyColumn& column, const NumberReading& reading) {
  constexpr size_t kMostClasses = 100;
  const size_t count = reading.distinct.size();
  const bool are_codes =
      !reading.has_units && count <= kMostClasses &&
      std::ranges::all_of(reading.distinct, [](double x) { return x == std::floor(x); });
  if (!are_codes || IsNamedAsQuantity(column.name) || reading.present.size() < 5 * count)
    return false;
  if (IsNamedAsClass(column.name) || IsNamedAsIdentifier(column.name)) return true;
  const std::vector<Value> values = ValuesOf(column);
  return reading.distinct.front() == 0 &&
         reading.distinct.back() == static_cast<double>(count - 1) &&
         values.front().rows <= 4 * values.back().rows;
}

// A label that is binary but for damage stays binary, and is refused as that.
pb::ObjectiveKind GuessObjective(const SurveyColumn& column) {
  if (column.is_list || !MainValues(column).empty()) return pb::OBJECTIVE_KIND_BINARY;
  const NumberReading reading = ReadNumbers(column.cells);
  const auto is_binary = [](double x) { return x == 0 || x == 1; };
  if (2 * reading.present.size() > column.cells.size() && reading.distinct.size() <= 2)
    return pb::OBJECTIVE_KIND_BINARY;
  if (reading.present.size() > reading.bad_rows.size()) {
    // A few rows with a count in place of a flag.
    if (20 * std::ranges::count_if(reading.present, is_binary) > 19 * std::ssize(reading.present) &&
        reading.are_whole && IsNamedAsLabel(column.name))
      return pb::OBJECTIVE_KIND_BINARY;
    return AreClassNumbers(column, reading) ? pb::OBJECTIVE_KIND_MULTICLASS
                                            : pb::OBJECTIVE_KIND_REGRESSION;
  }
  const std::vector<Value> values = ValuesOf(column);
  const auto words = std::ranges::count_if(values, std::not_fn(IsMissing));
  return words > 2 && 5 * words <= std::ssize(column.cells) && values.size() < kMostValuesOfALabel
             ? pb::OBJECTIVE_KIND_MULTICLASS
             : pb::OBJECTIVE_KIND_BINARY;
}

Status HalveNumbers(LabelChoice& label) {
  NumberReading reading = ReadNumbers(label.column->cells);
  if (reading.distinct.size() < 2)
    return Mistake("the label ", Quote(label.column->name), " has no two different numbers");
  const auto middle = reading.present.begin() + std::ssize(reading.present) / 2;
  std::ranges::nth_element(reading.present, middle);
  const double least_high = std::max(*middle, reading.distinct[1]);
  for (const std::optional<double>& number : reading.numbers)
    label.classes.push_back(number ? std::optional(*number >= least_high) : std::nullopt);
  label.note = absl::StrFormat("%.7g to %.7g", reading.distinct.front(), reading.distinct.back());
  return OkStatus();
}

Status HalveClasses(LabelChoice& label) {
  const std::vector<Value> values = ValuesOf(*label.column);
  if (values.size() < 2 || values.size() >= kMostValuesOfALabel) {
    return Mistake("the label ", Quote(label.column->name), " must have from 2 to ",
                   WithCommas(kMostValuesOfALabel), " classes");
  }
  std::map<std::string, bool> halves;
  for (size_t i = 0; i < values.size(); ++i) {
    for (const std::string& spelling : values[i].spellings) halves[spelling] = i % 2 == 1;
  }
  for (const SampleCell& cell : label.column->cells) {
    label.classes.push_back(cell.size() == 1 ? std::optional(halves[Spelling(cell[0])])
                                             : std::nullopt);
  }
  label.note = Cat(halves.size(), " classes");
  return OkStatus();
}

// Text that fills whole lines has not been cut where it should have been.
Status CheckHasColumns(const Survey& survey) {
  if (survey.columns.size() != 1) return OkStatus();
  const SurveyColumn& column = survey.columns.at(0);
  const auto cell = std::ranges::find_if_not(column.cells, &SampleCell::empty);
  return Mistake(
      "only one column was found in ", Escape(survey.files[0].path),
      cell == column.cells.end() ? "" : ", with values such as " + Quote(cell->front()),
      ". A job needs a label and a feature. If some text stands between the values of a ",
      "line, write a job file that gives it as data.delimiter");
}

}  // namespace

std::optional<bool> ClassOf(const SampleCell& cell, const Names& positive) {
  if (cell.size() != 1) return std::nullopt;
  const std::string spelling = Spelling(cell[0]);
  if (positive.empty()) return ParseLabel(spelling);
  return std::ranges::count(positive, spelling) > 0;
}

StatusOr<LabelChoice> ChooseLabel(const Survey& survey, const std::string& name,
                                  const std::string& objective,
                                  const std::vector<std::string>& positive) {
  OARLOCK_TRY(CheckHasColumns(survey));
  const bool may_be_binary = objective.empty() || objective == "binary";
  if (!may_be_binary && !positive.empty()) return Mistake("--positive is only for a binary label");
  LabelChoice label;
  OARLOCK_ASSIGN(label.column,
                 name.empty()
                     ? GuessColumn(survey, may_be_binary,
                                   objective != "binary" || !positive.empty(), label.warnings)
                     : FindColumn(survey, name));
  if (objective == "regression") label.objective = pb::OBJECTIVE_KIND_REGRESSION;
  if (objective == "multiclass") label.objective = pb::OBJECTIVE_KIND_MULTICLASS;
  if (objective.empty() && positive.empty()) label.objective = GuessObjective(*label.column);
  if (!label.is_binary()) {
    const bool is_number = label.objective == pb::OBJECTIVE_KIND_REGRESSION;
    OARLOCK_TRY(is_number ? HalveNumbers(label) : HalveClasses(label));
    if (objective.empty()) {
      label.warnings.push_back(Cat("the label ", Quote(label.column->name), " is taken for ",
                                   is_number ? "a number" : "one of many classes",
                                   "; --objective or --positive says otherwise"));
    }
    return label;
  }
  std::ranges::transform(positive, std::back_inserter(label.positive), Spelling);
  OARLOCK_TRY(positive.empty() ? GuessPositive(label) : OkStatus());
  OARLOCK_TRY(Classify(label));
  return label;
}

}  // namespace oarlock
