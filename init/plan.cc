#include "init/plan.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_format.h>

#include "data/formats/numbers.h"
#include "data/guesses/names.h"
#include "init/histories.h"
#include "job/choices.h"

namespace oarlock {
namespace {

bool IsFeature(const ColumnRole& role) { return role.kind != ColumnRole::kIgnored; }

// They stay if nothing else would be left.
void LeaveOutLeaks(InitPlan& plan) {
  // A good feature may well tell the halves of another label apart.
  const double suspect_auc = plan.label.is_binary() ? kAucOfALeak : 0.9999;
  const auto leaks = [&](const ColumnRole& role) {
    return role.auc_alone.value_or(0) >= suspect_auc;
  };
  const bool has_others = std::ranges::any_of(
      plan.roles, [&](const ColumnRole& role) { return IsFeature(role) && !leaks(role); });
  for (ColumnRole& role : plan.roles) {
    if (!leaks(role)) continue;
    role.warning = absl::StrFormat("%s gives the label away: alone it has an AUC of %.3f",
                                   Quote(role.column->name), *role.auc_alone);
    if (!has_others) continue;
    role.warning += ". It is left out; add it if it is known before the label is";
    role.kind = ColumnRole::kIgnored;
    role.note = "it gives the label away";
  }
}

Status CheckHasFeature(const InitPlan& plan) {
  constexpr size_t kMostListed = 8;
  if (std::ranges::any_of(plan.roles, IsFeature)) return OkStatus();
  std::string reasons;
  for (size_t i = 0; i < std::min(plan.roles.size(), kMostListed); ++i) {
    reasons += Cat("; ", Quote(plan.roles[i].column->name), ": ", plan.roles[i].note);
  }
  return Mistake("there is no column to learn from besides the label ",
                 Quote(plan.label.column->name), reasons);
}

bool MayShowDecimal(const ColumnRole& role) {
  return role.kind == ColumnRole::kDense && role.size <= 1;
}

// The first cell of the column that has `mark`.
std::string CellWith(const ColumnRole& role, char mark) {
  for (const SampleCell& cell : role.column->cells) {
    if (!cell.empty() && cell[0].find(mark) != std::string::npos) return cell[0];
  }
  return "";
}

// A job has one mark. Between commas, "36,38" is as likely a list as a number.
void ChooseDecimal(const Survey& survey, InitPlan& plan) {
  if (!survey.format->has_dialects) return;
  std::vector<ColumnRole*> points;
  std::vector<ColumnRole*> commas;
  std::string open_comma;
  for (ColumnRole& role : plan.roles) {
    if (!MayShowDecimal(role)) continue;
    const int64_t lead = LeadOfDecimalComma(role.column->cells);
    if (lead != 0) (lead > 0 ? commas : points).push_back(&role);
    if (lead == 0 && open_comma.empty()) open_comma = CellWith(role, ',');
  }
  const bool has_comma =
      commas.size() > points.size() ||
      (!commas.empty() && commas.size() == points.size() && !survey.is_comma_separated);
  const std::vector<ColumnRole*>& own = has_comma ? commas : points;
  for (ColumnRole* role : has_comma ? points : commas) {
    role->kind = ColumnRole::kIgnored;
    role->note = "it has another decimal mark";
    role->warning =
        Cat(Quote(role->column->name), " is left out: it has another decimal mark than ",
            Quote(own[0]->column->name), ". If it holds lists, give it a split in data.sparse");
  }
  const auto has_a_comma = [](const ColumnRole* role) { return !CellWith(*role, ',').empty(); };
  if (has_comma || !open_comma.empty() || std::ranges::any_of(points, has_a_comma))
    plan.decimal = has_comma ? "," : ".";
  if (has_comma && survey.is_comma_separated && has_a_comma(own[0])) {
    own[0]->warning =
        Cat(Quote(own[0]->column->name), " is taken to have decimal commas. If it holds ",
            "lists, give it a split in data.sparse, and remove data.decimal");
  } else if (own.empty() && !open_comma.empty()) {
    plan.warnings.push_back(Cat("the comma in ", Quote(open_comma), " is taken to stand between ",
                                "thousands; if it is a decimal comma, set data.decimal to \",\""));
  }
}

// The dates of one column settle the order of the others.
DateOrder OrderShownBy(const Survey& survey) {
  std::set<DateOrder> shown;
  for (const SurveyColumn& column : survey.columns) {
    for (const SampleCell& cell : column.cells) {
      const WrittenTime time =
          cell.size() == 1 ? ParseTime(cell[0], DateOrder::kUnknown) : WrittenTime();
      if (!time.is_doubtful || IsNamedAsTime(column.name)) shown.insert(time.shown);
    }
  }
  shown.erase(DateOrder::kUnknown);
  return shown.size() == 1 ? *shown.begin() : DateOrder::kUnknown;
}

double ShareToHoldOut(const Survey& survey) {
  constexpr int64_t kLeastHeldOutFrom = 100;
  const int64_t rows = survey.training_rows;
  if (!survey.eval.empty() || rows < kLeastHeldOutFrom) return 0;
  return rows < 10'000 ? 0.2 : rows < 10'000'000 ? 0.1 : 0.01;
}

}  // namespace

StatusOr<InitPlan> PlanJob(const Survey& survey, LabelChoice label, const std::string& max_bad_rows,
                           const std::string& date_order) {
  InitPlan plan{.label = std::move(label)};
  plan.warnings = plan.label.warnings;
  const DateOrder order = date_order.empty()          ? OrderShownBy(survey)
                          : date_order == "day_first" ? DateOrder::kDayFirst
                                                      : DateOrder::kMonthFirst;
  for (const SurveyColumn& column : survey.columns) {
    if (&column == plan.label.column) continue;
    plan.roles.push_back(GuessRole(survey, column, plan.label.classes, order));
    if (!plan.roles.back().refusal.empty()) return Mistake(plan.roles.back().refusal);
  }
  LeaveOutLeaks(plan);
  ChooseDecimal(survey, plan);
  ShareHistories(plan.roles);
  plan.times = PlanTimes(plan.roles, plan.label.classes);
  plan.date_order = order;
  OARLOCK_TRY(CheckHasFeature(plan));
  for (const ColumnRole& role : plan.roles) {
    if (!role.warning.empty()) plan.warnings.push_back(role.warning);
    if (role.kind == ColumnRole::kSparse && role.share.empty()) plan.table_rows += role.keys;
  }
  OARLOCK_ASSIGN(plan.bad_rows, JudgeBadRows(survey, plan.label, plan.roles, max_bad_rows));
  if (!plan.bad_rows.warning.empty()) plan.warnings.push_back(plan.bad_rows.warning);
  plan.eval_fraction = ShareToHoldOut(survey);
  const auto sparse = std::ranges::count(plan.roles, ColumnRole::kSparse, &ColumnRole::kind);
  plan.is_small = survey.training_rows < kLargeJobRows;
  plan.model = ModelFor(survey.training_rows, static_cast<int>(sparse));
  return plan;
}

}  // namespace oarlock
