#include "report/figures.h"

#include <algorithm>
#include <array>

#include "report/blocks.h"
#include "report/job_record.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kMetrics = {"auc", "accuracy", "logloss", "rmse", "group_auc", "calibration"};

std::string RemarkOn(const Json& figures, const std::string& metric) {
  if (metric == "calibration") return "predicted over observed";
  const std::optional<double> constant = NumberAt(figures, "constant_" + metric);
  return constant ? Cat(Fixed(constant), " for a constant prediction") : "";
}

Html LabelTable(const Json& labels) {
  std::vector<std::string> metrics(kMetrics.begin(), kMetrics.end());
  std::erase_if(metrics, [&](const std::string& metric) {
    return std::none_of(labels.begin(), labels.end(), [&](const Json& figures) {
      return std::ranges::count(ShownMetrics(figures), metric) > 0;
    });
  });
  std::vector<Html> headings = {Join("Label"), Join("Rows")};
  for (const std::string& metric : metrics) headings.push_back(Join(TitleOf(metric)));
  HtmlTable table(headings);
  size_t rows = 0;
  for (const auto& [label, figures] : labels.items()) {
    if (++rows > kMostLabelRows) break;
    std::vector<Html> cells = {Name(label), Join(Whole(NumberAt(figures, "rows")))};
    for (const std::string& metric : metrics) {
      cells.push_back(Join(Fixed(NumberAt(figures, metric))));
      if (const std::optional<double> constant = NumberAt(figures, "constant_" + metric))
        cells.back() += Element("small", "constant ", Fixed(constant));
    }
    table.AddRow(cells);
  }
  return Join(Card({}, table.Finish()), NoteOfOmitted(labels.size(), kMostLabelRows, "label"));
}

}  // namespace

Html Tile(const std::string& title, const std::string& value, const std::string& remark) {
  return Element("div", Element("dt", title),
                 Element("dd", value, remark.empty() ? Html() : Element("small", remark)));
}

Html Tiles(const Html& tiles) { return Element("dl class='tiles'", tiles); }

std::vector<std::string> ShownMetrics(const Json& figures) {
  const bool is_of_classes = NumberAt(figures, "logloss") || NumberAt(figures, "auc");
  std::vector<std::string> metrics;
  for (const std::string metric : kMetrics) {
    if (NumberAt(figures, metric) && (metric != "rmse" || !is_of_classes))
      metrics.push_back(metric);
  }
  return metrics;
}

Html EvaluationFigures(const Json& evaluation) {
  if (const Json& labels = MemberAt(evaluation, "labels"); labels.is_object())
    return LabelTable(labels);
  Html tiles;
  for (const std::string& metric : ShownMetrics(evaluation))
    tiles +=
        Tile(TitleOf(metric), Fixed(NumberAt(evaluation, metric)), RemarkOn(evaluation, metric));
  const std::optional<double> rejected = NumberAt(evaluation, "rows_rejected");
  tiles += Tile("Rows evaluated", Whole(NumberAt(evaluation, "rows")),
                rejected > 0 ? Whole(rejected) + " more rejected" : "");
  const std::string note = TextAt(evaluation, "note");
  return Join(Tiles(tiles), note.empty() ? Html() : Note("Note: ", note, "."));
}

}  // namespace oarlock
