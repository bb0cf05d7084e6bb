#include "metrics/comparison.h"

#include <algorithm>
#include <cmath>

#include "metrics/evaluation.h"

namespace oarlock {
namespace {

// As it would be reported if it were a breach. None unless both models have the metric.
std::optional<Breach> Measure(const Comparison& comparison, const std::string& label,
                              const Threshold& threshold) {
  const auto model = MetricOf(FiguresOf(comparison.model, label), threshold.metric);
  const auto baseline = MetricOf(FiguresOf(comparison.baseline, label), threshold.metric);
  if (!model || !baseline) return std::nullopt;
  return Breach{comparison.slice, comparison.rows(), label, threshold, *model, *baseline};
}

using Check = std::pair<std::string, Threshold>;  // And its label.

Status AddChecks(const Comparison& all, const Threshold& threshold, std::vector<Check>& checks) {
  const size_t before = checks.size();
  for (const pb::Figures& figures : all.model.labels()) {
    if (FiguresOf(all.baseline, figures.label()) == nullptr) continue;
    const bool is_regression =
        figures.has_rmse() && !figures.has_logloss() && figures.note().empty();
    if (Measure(all, figures.label(), threshold)) {
      checks.emplace_back(figures.label(), threshold);
    } else if (figures.has_accuracy() != (threshold.metric == "accuracy") &&
               figures.note().empty()) {
      return Mistake("the label ", Quote(figures.label()), " has no ", threshold.metric,
                     figures.has_accuracy() ? "; use --max-accuracy-drop or --max-logloss-rise"
                                            : ", which is only for data.objective: multiclass");
    } else if (!is_regression) {
      return Mistake("the ", threshold.metric, " of ", Quote(figures.label()),
                     " cannot be compared", figures.note().empty() ? "" : ", as ", figures.note());
    }
  }
  if (checks.size() > before) return OkStatus();
  return Mistake("a regression has no ", threshold.metric, "; use --max-rmse-rise");
}

double Miscalibration(double ratio) {
  return ratio > 0 ? std::max(ratio, 1 / ratio) - 1 : INFINITY;
}

bool IsBreached(const Breach& found) {
  const Threshold& threshold = found.threshold;
  const double rise = threshold.metric == "calibration"
                          ? Miscalibration(found.model) - Miscalibration(found.baseline)
                          : found.model - found.baseline;
  return (threshold.is_drop() ? -rise : rise) > threshold.most;
}

// AUC sees only the order of predictions, so alone it passes a model whose probabilities are wrong.
std::vector<Threshold> DefaultsFor(const pb::Figures& baseline) {
  constexpr double kLoglossShare = 0.05;
  constexpr double kMiscalibration = 0.25;
  constexpr double kStandardErrors = 3;
  // The sum of the losses is a few times the count of the rarer class, which sets the noise.
  const double noise =
      kStandardErrors / std::sqrt(baseline.logloss() * static_cast<double>(baseline.rows()));
  return {{"logloss", baseline.logloss() * std::max(kLoglossShare, noise)},
          {"calibration", std::max(kMiscalibration, 2 * noise)}};
}

void JudgeByDefaults(const Comparison& all, const std::vector<Threshold>& given, Verdict& verdict) {
  for (const pb::Figures& baseline : all.baseline.labels()) {
    if (!baseline.has_logloss()) continue;
    for (const Threshold& threshold : DefaultsFor(baseline)) {
      if (std::ranges::count(given, threshold.metric, &Threshold::metric) > 0) continue;
      const std::optional<Breach> found = Measure(all, baseline.label(), threshold);
      if (found && IsBreached(*found)) verdict.breaches.push_back(*found);
    }
  }
}

}  // namespace

const pb::Figures* FiguresOf(const pb::EvaluationResult& result, const std::string& label) {
  const auto is_it = [&](const pb::Figures& figures) { return figures.label() == label; };
  const auto found = std::ranges::find_if(result.labels(), is_it);
  return found == result.labels().end() ? nullptr : &*found;
}

std::optional<double> MetricOf(const pb::Figures* figures, const std::string& metric) {
  if (figures == nullptr) return std::nullopt;
  for (const auto& [name, value] : NamedFigures(*figures)) {
    if (name == metric) return value;
  }
  return std::nullopt;
}

StatusOr<Verdict> Judge(const std::vector<Comparison>& comparisons,
                        const std::vector<Threshold>& thresholds, int64_t least_slice_rows) {
  std::vector<Check> checks;
  for (const Threshold& threshold : thresholds) {
    OARLOCK_TRY(AddChecks(comparisons[0], threshold, checks));
  }
  Verdict verdict;
  for (const Comparison& comparison : comparisons) {
    if (comparison.slice && comparison.rows() < least_slice_rows) {
      ++verdict.small_slices;
      continue;
    }
    bool lacks_one = false;
    for (const auto& [label, threshold] : checks) {
      const std::optional<Breach> found = Measure(comparison, label, threshold);
      lacks_one |= !found;
      if (found && IsBreached(*found)) verdict.breaches.push_back(*found);
    }
    verdict.undefined_slices += lacks_one ? 1 : 0;
  }
  JudgeByDefaults(comparisons[0], thresholds, verdict);
  return verdict;
}

}  // namespace oarlock
