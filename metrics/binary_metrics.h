#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/status.h"
#include "metrics/exact_sum.h"
#include "proto/data.pb.h"

namespace oarlock {

// Of a row. It is finite, even for a chance of 0.
double LogLossOf(double chance_of_label);
// Whether a prediction lies outside [0, 1], by more than rounding.
inline bool IsRawScore(float prediction) {
  constexpr float kRounding = 1e-6F;
  return prediction < -kRounding || prediction > 1 + kRounding;
}

// The AUC of any scores, and the log loss of probabilities, in bounded memory, and mergeable over
// trainers.
//
// It sums the weights of the labels by distinct prediction, so AUC is exact up to `most_bins` of
// them. Past that it drops as few low bits of the predictions as it must. AUC does not depend on
// the order of the rows or on how they were divided.
//
// It is a value, and not thread-safe. A failed Merge changes nothing.
class BinaryMetrics {
 public:
  explicit BinaryMetrics(size_t most_bins = size_t{1} << 18) : most_bins_(most_bins) {}

  void Add(std::span<const float> predictions, std::span<const float> labels);
  void Add(float prediction, bool is_positive, float weight);
  Status Merge(const pb::BinaryMetricsState& other);
  pb::BinaryMetricsState State() const;

  // Of all rows.
  double weight() const { return weight_.value(); }
  // None unless both classes were seen and every prediction was a number.
  std::optional<double> Auc() const;
  // Whether some prediction lies outside [0, 1], and so is no probability.
  bool HasRawScores() const;
  // None if the rows weigh nothing, or a prediction was no probability.
  std::optional<double> LogLoss() const;

 private:
  struct Counts {
    ExactSum negatives;
    ExactSum positives;
  };

  void Count(uint32_t bits, const Counts& counts);
  void AddToBin(uint32_t bin, const Counts& counts);
  void Coarsen();
  // The entries of `bins_`.
  std::vector<std::pair<uint32_t, uint32_t>> RisingBins() const;

  size_t most_bins_;
  int dropped_bits_ = 0;
  // Counts are large, so they lie apart, where neither growing nor sorting moves them.
  absl::flat_hash_map<uint32_t, uint32_t> bins_;  // Places in `counts_`.
  std::deque<Counts> counts_;
  ExactSum weight_;
  ExactSum loss_sum_;
};

}  // namespace oarlock
