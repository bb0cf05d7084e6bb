#include "init/label.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "data/features/keys.h"
#include "data/features/label.h"
#include "data/formats/columns.h"
#include "data/formats/numbers.h"
#include "data/formats/unicode.h"
#include "init/names.h"

namespace oarlock {
namespace {

using Names = std::vector<std::string>;

std::string Listed(const Names& names) {
  constexpr size_t kMostListed = 8;
  const auto quote = [](std::string* text, const std::string& name) { *text += Quote(name); };
  return absl::StrJoin(std::span(names).first(std::min(names.size(), kMostListed)), ", ", quote) +
         (names.size() > kMostListed ? " and more" : "");
}

std::string Spelling(std::string_view value) { return std::string(CanonicalText(InUtf8(value))); }

// The spellings of one value: "Spam", "spam" and "spam.", or "1" and "true".
struct Value {
  std::set<std::string> spellings;
  int64_t rows = 0;
  bool is_known = false;  // To training, with no data.positive.

  const std::string& text() const { return *spellings.begin(); }
};

// The most common first. It stops once there are too many for a label.
std::vector<Value> ValuesOf(const SurveyColumn& column) {
  constexpr size_t kMostValues = 1000;
  std::map<std::string_view, int64_t> counts;
  for (const SampleCell& cell : column.cells) {
    if (cell.size() == 1 && counts.size() < kMostValues) ++counts[cell[0]];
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
  return Mistake(Quote(name), " cannot be the label: ", column.unusable);
}

StatusOr<const SurveyColumn*> GuessColumn(const Survey& survey, Names& warnings) {
  std::vector<const SurveyColumn*> binary;
  std::vector<const SurveyColumn*> usable;
  for (const SurveyColumn& column : survey.columns) {
    // Its values must not make another column the label.
    if (NameKey(column.name) == "label") return FindColumn(survey, column.name);
    if (column.unusable.empty()) usable.push_back(&column);
    if (CouldBeLabel(column)) {
      binary.push_back(&column);
    } else if (IsNamedAsLabel(column.name) && !column.unusable.empty()) {
      return FindColumn(survey, column.name);
    }
  }
  if (binary.empty()) {
    return Mistake("no column has just two values, as a label does. Name one with --label, and ",
                   "the values that count as 1 with --positive");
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
                   ". Name each value that counts as 1 with --positive");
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

}  // namespace

std::optional<bool> ClassOf(const SampleCell& cell, const Names& positive) {
  if (cell.size() != 1) return std::nullopt;
  const std::string spelling = Spelling(cell[0]);
  if (positive.empty()) return ParseLabel(spelling);
  return std::ranges::count(positive, spelling) > 0;
}

StatusOr<LabelChoice> ChooseLabel(const Survey& survey, const std::string& name,
                                  const std::vector<std::string>& positive) {
  LabelChoice label;
  OARLOCK_ASSIGN(label.column,
                 name.empty() ? GuessColumn(survey, label.warnings) : FindColumn(survey, name));
  std::ranges::transform(positive, std::back_inserter(label.positive), Spelling);
  OARLOCK_TRY(positive.empty() ? GuessPositive(label) : OkStatus());
  OARLOCK_TRY(Classify(label));
  return label;
}

}  // namespace oarlock
