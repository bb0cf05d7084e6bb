#include "metrics/comparison.h"

#include <algorithm>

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
    const bool is_regression = figures.has_rmse() && !figures.has_logloss();
    if (Measure(all, figures.label(), threshold)) {
      checks.emplace_back(figures.label(), threshold);
    } else if (!is_regression) {
      return Mistake("the ", threshold.metric, " of ", Quote(figures.label()),
                     " cannot be compared", figures.note().empty() ? "" : ", as ", figures.note());
    }
  }
  if (checks.size() > before) return OkStatus();
  return Mistake("a regression has no ", threshold.metric, "; use --max-rmse-rise");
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
      if (!found) continue;
      const double rise = found->model - found->baseline;
      if ((threshold.is_drop() ? -rise : rise) > threshold.most) verdict.breaches.push_back(*found);
    }
    verdict.undefined_slices += lacks_one ? 1 : 0;
  }
  return verdict;
}

}  // namespace oarlock
