#include "init/bad_rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "data/features/bad_rows.h"
#include "data/formats/unicode.h"

namespace oarlock {
namespace {

// What data.max_bad_rows allows by default.
constexpr double kDefaultShare = 0.01;
constexpr double kDefaultRows = 10;

// A number of sampled rows, which need not be whole, and why one of them is bad.
struct Loss {
  double rows = 0;
  std::string example;

  void Add(double more, const std::string& why) {
    rows += more;
    if (example.empty()) example = why;
  }
};

struct FileLoss {
  const SurveyedFile* file;
  double share;
  std::string example;

  bool IsOverDefaultRows() const { return share * file->file_rows > kDefaultRows; }
  std::string Text() const {
    return absl::StrFormat("%.3g%% of the rows sampled from %s will be skipped, such as %s",
                           100 * share, Escape(file->path), example);
  }
};

struct Tally {
  std::vector<FileLoss> files;
  std::array<double, 2> kept{};  // By class.
  std::array<Loss, 2> lost;
  Loss unlabelled;

  Loss& Of(std::optional<bool> is_positive) {
    return is_positive ? lost[*is_positive ? 1 : 0] : unlabelled;
  }
};

// The column that makes each row bad, if any does.
std::vector<const SurveyColumn*> Causes(const LabelChoice& label,
                                        const std::vector<ColumnRole>& roles) {
  std::vector<const SurveyColumn*> causes(label.classes.size());
  for (const ColumnRole& role : roles) {
    if (role.kind == ColumnRole::kIgnored) continue;
    for (const size_t row : role.bad_rows) causes[row] = role.column;
  }
  for (size_t row = 0; row < causes.size(); ++row) {
    if (!label.classes[row]) causes[row] = label.column;
  }
  return causes;
}

std::optional<bool> ClassOfMisfit(const Misfit& row, const SurveyedFile& file,
                                  const LabelChoice& label) {
  const std::string name = NameKey(label.column->name);
  if (!label.is_binary()) return std::nullopt;
  if (name != file.first_column && name != file.last_column) return std::nullopt;
  return ClassOf({name == file.first_column ? row.first_cell : row.last_cell}, label.positive);
}

Tally CountBadRows(const Survey& survey, const LabelChoice& label,
                   const std::vector<ColumnRole>& roles) {
  const std::vector<const SurveyColumn*> causes = Causes(label, roles);
  Tally tally;
  for (const SurveyedFile& file : survey.files) {
    Loss by_values;
    for (size_t row = file.first_row; row < file.first_row + file.rows; ++row) {
      if (causes[row] == nullptr) {
        ++tally.kept[*label.classes[row] ? 1 : 0];
        continue;
      }
      const std::string why =
          Cat("for the value ", Quote(absl::StrJoin(causes[row]->cells[row], "|")), " of ",
              Quote(causes[row]->name));
      by_values.Add(1, why);
      tally.Of(label.classes[row]).Add(1, why);
    }
    const double tried = file.rows / (1 - file.bad_share);
    Loss by_form;
    for (const Misfit& row : file.misfits) {
      const double rows = tried * file.bad_share / file.misfits.size();
      const std::string why = Cat("for not fitting the columns: ", Quote(row.start));
      by_form.Add(rows, why);
      tally.Of(ClassOfMisfit(row, file, label)).Add(rows, why);
    }
    tally.files.push_back({&file, (by_values.rows + by_form.rows) / tried,
                           (by_values.rows > by_form.rows ? by_values : by_form).example});
  }
  return tally;
}

// A model that misses rows of one class predicts that class too rarely, however few the rows are of
// all. Rows with no readable label may all be of the rarer class.
std::string LopsidedLoss(const Tally& tally) {
  constexpr double kMostExtraShare = 0.05;
  constexpr double kMostUnlabelledShare = 0.25;
  constexpr double kLeastRows = 5;
  const auto share = [&](size_t y) {
    return tally.lost[y].rows / std::max(tally.lost[y].rows + tally.kept[y], 1.0);
  };
  const auto name = [](size_t y) { return y == 1 ? "positive" : "negative"; };
  for (const size_t y : {1, 0}) {
    if (tally.lost[y].rows < kLeastRows || share(y) < 2 * share(1 - y) + kMostExtraShare) continue;
    return absl::StrFormat(
        "%.3g%% of the sampled %s rows will be skipped, but %.3g%% of the %s ones, such as %s",
        100 * share(y), name(y), 100 * share(1 - y), name(1 - y), tally.lost[y].example);
  }
  const size_t rarer = tally.kept[1] <= tally.kept[0] ? 1 : 0;
  const double unlabelled = tally.unlabelled.rows;
  if (unlabelled < kLeastRows ||
      unlabelled < kMostUnlabelledShare * (unlabelled + tally.kept[rarer]))
    return "";
  return Cat(Count(std::llround(unlabelled), "sampled row"), " with no readable label will be ",
             "skipped, such as ", tally.unlabelled.example, ". Only ",
             WithCommas(std::llround(tally.kept[rarer])), " are ", name(rarer),
             ", so much of that class may be among them");
}

}  // namespace

StatusOr<BadRowPlan> JudgeBadRows(const Survey& survey, const LabelChoice& label,
                                  const std::vector<ColumnRole>& roles, const std::string& given) {
  constexpr double kMostShare = 0.05;
  constexpr double kRounding = 1e-9;
  Tally tally = CountBadRows(survey, label, roles);
  std::ranges::sort(tally.files, {},
                    [](const FileLoss& loss) { return std::pair(-loss.share, loss.file); });
  // The limit is for each file, so the worst one that needs it sets it.
  const auto worst = std::ranges::find_if(tally.files, &FileLoss::IsOverDefaultRows);
  const double share = worst == tally.files.end() ? 0 : worst->share;
  std::string problem = label.is_binary() ? LopsidedLoss(tally) : "";
  if (problem.empty() && share > kMostShare + kRounding) problem = worst->Text();

  BadRowPlan plan{.warning = problem};
  if (problem.empty() && tally.files[0].share > 0) plan.warning = tally.files[0].Text();
  if (!given.empty()) {
    OARLOCK_TRY(Annotate(BadRowLimit::Parse(given).status(), "--max-bad-rows"));
    plan.limit = given;
    return plan;
  }
  // It leaves room for the sample's error.
  const auto limit_for = [&](double sampled) {
    return Cat(std::clamp(static_cast<int>(std::ceil(200 * sampled - kRounding)), 1, 100), "%");
  };
  if (!problem.empty()) {
    // Under `auto`, training stops at a lost class too. A share must also do for the small files,
    // which `auto` allows 10 bad rows.
    return Mistake(problem, ". Mend those rows. To train without them, give --max-bad-rows ",
                   limit_for(tally.files[0].share));
  }
  if (2 * share > kDefaultShare) {
    plan.limit = limit_for(share);
    plan.note = "Twice what the sample has";
  }
  return plan;
}

}  // namespace oarlock
