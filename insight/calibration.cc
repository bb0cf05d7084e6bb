#include "insight/calibration.h"

#include <algorithm>
#include <cmath>

#include "metrics/binary_metrics.h"
#include "proto/objective.h"

namespace oarlock {

Calibration::Calibration(const pb::DataConfig& data, size_t label)
    : objective_(ObjectiveOf(data, label)), label_(label) {}

void Calibration::AddRow(std::span<const float> predictions, std::span<const float> labels,
                         float weight) {
  const size_t place = objective_ == pb::OBJECTIVE_KIND_MULTICLASS
                           ? std::ranges::max_element(predictions) - predictions.begin()
                           : label_;
  if (labels[place] == kMissingLabel || weight == 0) return;
  is_defined_ &= objective_ == pb::OBJECTIVE_KIND_REGRESSION ? std::isfinite(predictions[place])
                                                             : !IsRawScore(predictions[place]);
  rows_.push_back({predictions[place], labels[place], weight});
}

std::vector<CalibrationBin> Calibration::Bins(size_t most_bins) {
  std::vector<CalibrationBin> bins;
  if (!is_defined_) return bins;
  std::ranges::sort(rows_, {}, &Row::predicted);
  for (size_t bin = 1, begin = 0; bin <= most_bins; ++bin) {
    size_t end = rows_.size() * bin / most_bins;
    if (end <= begin) continue;
    while (end < rows_.size() && rows_[end].predicted == rows_[end - 1].predicted) ++end;
    bins.push_back(BinOf(std::span(rows_).subspan(begin, end - begin)));
    begin = end;
  }
  return bins;
}

CalibrationBin Calibration::BinOf(std::span<const Row> rows) const {
  constexpr double kZ = 1.96;
  double weight = 0;
  double squared_weights = 0;
  CalibrationBin bin{std::ssize(rows)};
  for (const Row& row : rows) {
    const double w = row.weight;
    weight += w;
    squared_weights += w * w;
    bin.predicted += w * row.predicted;
    bin.observed += w * row.observed;
  }
  bin.predicted /= weight;
  bin.observed /= weight;
  double centre = bin.observed;
  double reach = 0;
  if (objective_ == pb::OBJECTIVE_KIND_REGRESSION) {
    double squares = 0;
    for (const Row& row : rows) squares += std::pow(row.weight * (row.observed - centre), 2);
    reach = kZ * std::sqrt(squares) / weight;
  } else {
    // Wilson's interval, which does not take a bin with no positive row for certain.
    const double pull = kZ * kZ * squared_weights / (weight * weight);
    reach = std::sqrt(pull * centre * (1 - centre) + pull * pull / 4) / (1 + pull);
    centre = (centre + pull / 2) / (1 + pull);
  }
  bin.low = centre - reach;
  bin.high = centre + reach;
  // Rounding would leave a share just below zero.
  if (objective_ != pb::OBJECTIVE_KIND_REGRESSION) bin.low = std::max(bin.low, 0.0);
  return bin;
}

}  // namespace oarlock
