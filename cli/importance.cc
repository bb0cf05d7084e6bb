#include "insight/importance.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "cli/aligned.h"
#include "cli/insight_commands.h"
#include "cli/output.h"
#include "cli/sample_check.h"
#include "cli/scored_files.h"
#include "data/results/cell_escape.h"
#include "insight/trained_files.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

std::string Shown(std::optional<double> value) {
  return value ? absl::StrFormat("%.5f", *value) : "-";
}

// Empty for a column that gives one feature of its own name.
std::string RemarkOn(const SourceColumn& column) {
  std::vector<std::string> parts;
  if (column.features != std::vector{column.name})
    parts.push_back(Escape(absl::StrJoin(column.features, ", ")));
  if (!column.side_table.empty()) parts.push_back("from side table " + Escape(column.side_table));
  return parts.empty() ? "" : Cat("  (", absl::StrJoin(parts, "; "), ")");
}

std::string TableOf(const LabelImportance& label, const std::vector<SourceColumn>& columns) {
  std::vector<std::vector<std::string>> lines = {{"column"}};
  std::vector<std::string> remarks = {""};
  std::string text;
  for (const LabelImportance::Metric& metric : label.metrics) {
    text += absl::StrFormat("%-14s%s\n", metric.name, Shown(metric.unshuffled));
    lines[0].insert(lines[0].end(),
                    {Cat(metric.name, metric.is_loss ? " rise" : " drop"), "std error"});
  }
  for (const auto& [index, costs] : label.columns) {
    std::vector<std::string>& line = lines.emplace_back(1, EscapeUnquotedCell(columns[index].name));
    for (const ShuffleCost& cost : costs)
      line.insert(line.end(), {Shown(cost.mean), Shown(cost.standard_error)});
    remarks.push_back(RemarkOn(columns[index]));
  }
  const std::vector<std::string> aligned = absl::StrSplit(Aligned(lines), '\n');
  text += '\n';
  for (size_t i = 0; i < lines.size(); ++i) text += Cat(aligned[i], remarks[i], "\n");
  return text;
}

std::string TextOf(const Importance& importance) {
  std::string text = absl::StrFormat("%-14s%d\n%-14s%d\n", "rows", importance.rows, "shuffles",
                                     importance.options.shuffles);
  for (const LabelImportance& label : importance.labels) {
    if (importance.labels.size() > 1) text += Cat("\nlabel ", Escape(label.label), "\n");
    text += TableOf(label, importance.columns);
  }
  return text;
}

std::vector<std::string> WarningsOn(const Importance& importance) {
  std::vector<std::string> warnings;
  for (const LabelImportance& label : importance.labels) {
    for (const LabelImportance::Metric& metric : label.metrics) {
      if (metric.unshuffled) continue;
      warnings.push_back(Cat("the ", metric.name, " of ", Quote(label.label),
                             " is undefined on these rows; `oarlock eval` says why"));
    }
  }
  return warnings;
}

}  // namespace

StatusOr<int> ImportanceCommand(const ScoreOptions& options, const InsightOptions& insight) {
  AnyStorage storage;
  ThreadPool pool(options.threads > 0 ? options.threads : UsableCores());
  OARLOCK_ASSIGN(const auto model, OpenScorer(options.dir, options));
  OARLOCK_ASSIGN(const std::vector<std::string> paths, ExpandAll(options.files));
  OARLOCK_ASSIGN(const RowSample sample,
                 DrawSample(storage, model->origin()->recipe(), paths,
                            {.most_rows = insight.most_rows, .seed = insight.seed}));
  OARLOCK_ASSIGN(const EncodedRows rows, EncodedRows::Of(sample, model->side_tables()));
  OARLOCK_TRY(CheckSample(*model, sample, options, pool));
  if (sample.drawn_rows() < sample.offered_rows()) {
    Tell("measuring a sample of ", WithCommas(sample.drawn_rows()), " of the ",
         Count(sample.offered_rows(), "row"), "; see --max-rows");
  }
  OARLOCK_ASSIGN(
      const Importance importance,
      MeasureImportance(ScorerOf(model.get()), rows, {insight.shuffles, insight.seed}, pool));

  std::vector<std::string> warnings = WarningsOn(importance);
  std::string trained = TrainedRowsWarning(storage, options.dir, *model->origin(), sample);
  if (!trained.empty()) warnings.push_back(std::move(trained));
  for (const std::string& warning : warnings) Tell("warning: ", warning);
  Json json = {{"rows_in_files", sample.offered_rows()}, {"rows_rejected", rows.bad_rows().size()}};
  json.update(ToJson(importance));
  json["warnings"] = warnings;
  // Some characters beyond ASCII steer a terminal.
  OARLOCK_TRY(Print(
      options.json ? json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n"
                   : TextOf(importance)));
  return 0;
}

}  // namespace oarlock
