#include "cli/eval_report.h"

#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "cli/aligned.h"
#include "data/results/cell_escape.h"
#include "metrics/evaluation.h"

namespace oarlock {
namespace {

using Object = nlohmann::ordered_json;
using Line = std::vector<std::string>;

std::string Dump(const Object& value, int indent) {
  // Some characters beyond ASCII steer a terminal.
  return value.dump(indent, ' ', /*ensure_ascii=*/true, Object::error_handler_t::replace);
}

Object ToJson(const Comparison& comparison) {
  const auto figures = [&](const pb::EvaluationResult& result) {
    Object json = oarlock::ToJson(result);
    // A bad row belongs to no slice.
    if (comparison.slice) json.erase("rows_rejected");
    return json;
  };
  Object json = Object::object();
  if (comparison.slice) json["value"] = *comparison.slice;
  json.update(figures(comparison.model));
  if (!comparison.baseline.labels().empty()) json["baseline"] = figures(comparison.baseline);
  return json;
}

Object ToJson(const Verdict& verdict) {
  Object failures = Object::array();
  for (const Breach& breach : verdict.breaches) {
    failures.push_back({{"slice", breach.slice ? Object(*breach.slice) : Object()},
                        {"rows", breach.rows},
                        {"label", breach.label},
                        {"metric", breach.threshold.metric},
                        {"model", breach.model},
                        {"baseline", breach.baseline},
                        {"threshold", breach.threshold.most}});
  }
  return {{"passed", verdict.breaches.empty()},
          {"failures", failures},
          {"small_slices", verdict.small_slices},
          {"undefined_slices", verdict.undefined_slices}};
}

std::string SliceName(const std::optional<std::string>& slice) {
  if (!slice) return "(all)";
  return slice->empty() ? "(empty)" : EscapeUnquotedCell(*slice);
}

void AddMetric(const Comparison& comparison, const std::string& label, const std::string& metric,
               bool has_baseline, Line& line) {
  const auto shown = [](std::optional<double> x) { return x ? absl::StrFormat("%.5f", *x) : "-"; };
  const auto model = MetricOf(FiguresOf(comparison.model, label), metric);
  line.push_back(shown(model));
  if (!has_baseline) return;
  const auto baseline = MetricOf(FiguresOf(comparison.baseline, label), metric);
  line.push_back(shown(baseline));
  line.push_back(model && baseline ? absl::StrFormat("%+.5f", *model - *baseline) : "-");
}

std::string TableOf(const EvalReport& report, const pb::Figures& all) {
  const bool has_baseline = FiguresOf(report.comparisons[0].baseline, all.label()) != nullptr;
  Line metrics = all.has_logloss() || all.has_auc() ? Line{"auc", "logloss"} : Line{"rmse"};
  metrics.emplace_back("calibration");
  if (all.has_accuracy()) metrics = {"accuracy", "logloss"};
  std::vector<Line> lines = {{EscapeUnquotedCell(report.column), "rows"}};
  for (const std::string& metric : metrics) {
    lines[0].push_back(metric);
    if (has_baseline) lines[0].insert(lines[0].end(), {"baseline", "change"});
  }
  for (const Comparison& comparison : report.comparisons) {
    Line line = {SliceName(comparison.slice), WithCommas(comparison.rows())};
    for (const std::string& metric : metrics)
      AddMetric(comparison, all.label(), metric, has_baseline, line);
    const auto is_here = [&](const Breach& breach) {
      return breach.slice == comparison.slice && breach.label == all.label();
    };
    if (report.verdict && std::ranges::any_of(report.verdict->breaches, is_here))
      line.emplace_back("FAILED");
    lines.push_back(std::move(line));
  }
  return Aligned(lines);
}

}  // namespace

std::string EvalReport::Json() const {
  Object json = ToJson(comparisons[0]);
  if (!column.empty()) {
    json["by"] = column;
    Object& slices = json["slices"] = Object::array();
    for (const Comparison& slice : std::span(comparisons).subspan(1))
      slices.push_back(ToJson(slice));
  }
  if (verdict) json["gate"] = ToJson(*verdict);
  return Dump(json, 2) + "\n";
}

std::string EvalReport::Text() const {
  const Comparison& all = comparisons[0];
  const Object json = ToJson(all.model);
  std::string text;
  for (const auto& [name, value] : json.items())
    text += absl::StrFormat("%-13s %s\n", name, Dump(value, -1));
  if (column.empty() && all.baseline.labels().empty()) return text;
  for (const pb::Figures& figures : all.model.labels()) {
    text += all.model.labels_size() > 1 ? Cat("\nlabel ", Escape(figures.label()), "\n") : "\n";
    text += TableOf(*this, figures);
  }
  return text;
}

std::vector<std::string> EvalReport::VerdictLines() const {
  if (!verdict) return {};
  Line lines;
  if (verdict->small_slices > 0)
    lines.push_back(Cat("not judged, for --min-rows: ", Count(verdict->small_slices, "slice")));
  if (verdict->undefined_slices > 0) {
    lines.push_back(Cat("not judged on AUC, for having only one class: ",
                        Count(verdict->undefined_slices, "slice")));
  }
  for (const Breach& breach : verdict->breaches) {
    const Threshold& threshold = breach.threshold;
    lines.push_back(absl::StrFormat(
        "the gate failed on %s (%s): the %s of %s is %.5f, and the baseline's %.5f; it may %s by "
        "%g",
        breach.slice ? Cat(Escape(column), " ", Quote(*breach.slice)) : "all rows",
        Count(breach.rows, "row"), threshold.metric, Quote(breach.label), breach.model,
        breach.baseline,
        threshold.metric == "calibration" ? "be further from 1"
        : threshold.is_drop()             ? "drop"
                                          : "rise",
        threshold.most));
  }
  if (verdict->breaches.empty()) lines.emplace_back("the gate passed");
  return lines;
}

}  // namespace oarlock
