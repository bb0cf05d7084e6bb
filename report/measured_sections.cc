#include <algorithm>
#include <cmath>

#include <absl/strings/str_join.h>

#include "metrics/evaluation.h"
#include "proto/objective.h"
#include "report/blocks.h"
#include "report/figures.h"
#include "report/sections.h"

namespace oarlock {
namespace {

size_t LabelCountOf(const Assessment& assessment) { return assessment.result.labels_size(); }

// Joins `part(label)` for the labels that are shown.
template <typename Part>
Html ForLabels(const Assessment& assessment, Part part) {
  Html html;
  for (size_t label = 0; label < std::min(LabelCountOf(assessment), kMostLabelParts); ++label)
    html += part(static_cast<int>(label));
  return html;
}

Html OmittedLabels(const Assessment& assessment) {
  return NoteOfOmitted(LabelCountOf(assessment), kMostLabelParts, "label");
}

Html LabelName(const Assessment& assessment, int label) {
  return Name(assessment.result.labels(label).label());
}

Html CalibrationCard(const Assessment& assessment, int label) {
  const std::vector<CalibrationBin>& bins = assessment.calibrations[label];
  const Html title =
      Join("Observed ", IsMulticlass(assessment.recipe) ? "accuracy on " : "mean of ",
           LabelName(assessment, label));
  if (bins.empty())
    return Card(title, Missing("There is no plot: ", assessment.result.labels(label).note(), "."));
  LineChart chart{.x_label = "predicted", .series = {{}}, .has_diagonal = true};
  for (const CalibrationBin& bin : bins) {
    chart.series[0].points.push_back({bin.predicted, bin.observed});
    chart.whiskers.push_back({bin.predicted, bin.low, bin.high});
  }
  return Card(title, Draw(chart));
}

Html CalibrationTable(const std::vector<CalibrationBin>& bins) {
  if (bins.empty()) return {};
  HtmlTable table({Join("Rows"), Join("Predicted"), Join("Observed"), Join("95% interval")});
  for (const CalibrationBin& bin : bins) {
    table.AddRow({Join(WithCommas(bin.rows)), Join(Fixed(bin.predicted)), Join(Fixed(bin.observed)),
                  Join(Fixed(bin.low, 3), " to ", Fixed(bin.high, 3))});
  }
  return Card({}, table.Finish());
}

Html ColumnCell(const SourceColumn& column) {
  constexpr size_t kMostBytes = 160;
  Html cell = Name(column.name);
  if (column.features != std::vector{column.name})
    cell += Element("small", Html::Text(absl::StrJoin(column.features, ", "), kMostBytes));
  if (!column.side_table.empty()) cell += Element("small", "side table ", Name(column.side_table));
  return cell;
}

double Reach(const ShuffleCost& cost) { return 2 * cost.standard_error.value_or(0); }

Html ImportanceCard(const Importance& importance, int index) {
  constexpr size_t kMostColumns = 40;
  constexpr int kDecimals = 5;
  const LabelImportance& label = importance.labels[index];
  const std::span shown =
      std::span(label.columns).first(std::min(label.columns.size(), kMostColumns));
  double least = 0;
  double most = 0;
  for (const LabelImportance::Column& column : shown) {
    const ShuffleCost& cost = column.costs[label.ranking_metric];
    least = std::min(least, cost.mean.value_or(0) - Reach(cost));
    most = std::max(most, cost.mean.value_or(0) + Reach(cost));
  }
  std::vector<Html> headings = {Join("Column"), Html()};
  for (const LabelImportance::Metric& metric : label.metrics)
    headings.push_back(Join(TitleOf(metric.name), metric.is_loss ? " rise" : " drop"));
  HtmlTable table(headings);
  for (const auto& [column, costs] : shown) {
    const ShuffleCost& ranked = costs[label.ranking_metric];
    const Html bar = DrawBar(ranked.mean.value_or(0), Reach(ranked), least, most);
    const bool is_clear = ranked.standard_error && ranked.mean > Reach(ranked);
    std::vector<Html> cells = {ColumnCell(importance.columns[column]),
                               is_clear ? bar : Element("span class='faint'", bar)};
    for (const ShuffleCost& cost : costs) {
      cells.push_back(Join(Fixed(cost.mean, kDecimals)));
      if (cost.standard_error)
        cells.back() += Element("small", "± ", Fixed(Reach(cost), kDecimals));
    }
    table.AddRow(cells);
  }
  return Card(importance.labels.size() > 1 ? Name(label.label) : Html(),
              Join(Element("div class='ranking'", table.Finish()),
                   NoteOfOmitted(label.columns.size(), kMostColumns, "cheaper column")));
}

Html SlicesCard(const Assessment& assessment, const SlicedResults& slicing, int label) {
  constexpr size_t kMostSlices = 50;
  std::vector<std::string> metrics = {"auc", "logloss", "calibration"};
  if (IsRegression(assessment.recipe, label)) metrics = {"rmse", "calibration"};
  if (IsMulticlass(assessment.recipe)) metrics = {"accuracy", "logloss"};
  std::vector<Html> headings = {Join("Value"), Join("Rows")};
  for (const std::string& metric : metrics) headings.push_back(Join(TitleOf(metric)));
  HtmlTable table(headings);
  for (size_t i = 0; i < std::min(slicing.slices.size(), kMostSlices); ++i) {
    const pb::Figures& figures = slicing.slices[i].model.labels(label);
    std::vector<Html> cells = {Name(*slicing.slices[i].slice), Join(WithCommas(figures.rows()))};
    for (const std::string& metric : metrics)
      cells.push_back(Join(Fixed(MetricOf(&figures, metric))));
    table.AddRow(cells);
  }
  Html title = Join("By ", Name(slicing.column));
  if (LabelCountOf(assessment) > 1) title += Join(", for ", LabelName(assessment, label));
  return Card(title, Join(table.Finish(),
                          NoteOfOmitted(slicing.slices.size(), kMostSlices, "smaller slice")));
}

}  // namespace

Html MeasuredRowsSection(const Measurement& measurement) {
  const int64_t others = std::ssize(measurement.paths) - 1;
  const std::string rows = Count(measurement.offered_rows, "row");
  return Join(
      Note("This section and the next three measure the model of step ",
           WithCommas(measurement.model_step),
           measurement.is_before_latest_rows ? ", which has not trained the latest rows," : "",
           " on ", measurement.rows_description, ". They use ",
           measurement.drawn_rows < measurement.offered_rows
               ? Cat("a random ", WithCommas(measurement.drawn_rows), " of those ", rows)
               : Cat("all of those ", rows),
           ", from ", Element("bdi", measurement.paths[0]),
           others > 0 ? " and " + Count(others, "other file") : "", "."),
      EvaluationFigures(ToJson(measurement.assessment.result)));
}

Html CalibrationSection(const Assessment& assessment) {
  Html cards = ForLabels(assessment, [&](int label) { return CalibrationCard(assessment, label); });
  if (LabelCountOf(assessment) == 1) cards += CalibrationTable(assessment.calibrations[0]);
  return Join(Note("Each point is a group of rows with similar predictions",
                   IsMulticlass(assessment.recipe) ? " for their likeliest class" : "",
                   ", and its line is a 95% interval. A calibrated model lies on the diagonal."),
              Cards(cards), OmittedLabels(assessment));
}

Html ImportanceSection(const Assessment& assessment) {
  if (!assessment.importance.ok())
    return Missing("It was not measured: ", Message(assessment.importance.status()), ".");
  const Importance& importance = *assessment.importance;
  return Join(Note("This is how much worse the model gets when a column's values are shuffled ",
                   "among the rows, as the mean of ", Count(importance.options.shuffles, "shuffle"),
                   ". The ± is two standard errors. A grey bar is not clearly above zero."),
              ForLabels(assessment, [&](int label) { return ImportanceCard(importance, label); }),
              OmittedLabels(assessment));
}

Html SlicesSection(const Assessment& assessment) {
  if (assessment.slicings.empty()) {
    return Missing("The model reads no column of the rows that has only a few values. ",
                   "Name a column with --by.");
  }
  Html cards;
  for (const SlicedResults& slicing : assessment.slicings)
    cards +=
        ForLabels(assessment, [&](int label) { return SlicesCard(assessment, slicing, label); });
  return Join(Element("div class='cards wide'", cards), OmittedLabels(assessment));
}

}  // namespace oarlock
