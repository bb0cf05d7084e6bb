#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <absl/container/flat_hash_map.h>

#include "base/status.h"
#include "metrics/exact_sum.h"
#include "proto/data.pb.h"

namespace oarlock {

// The AUC of any scores, and the log loss of probabilities, in bounded memory, and mergeable over
// trainers.
//
// It counts labels by distinct prediction, so AUC is exact up to `most_bins` of them. Past that it
// drops as few low bits of the predictions as it must. AUC does not depend on the order of the rows
// or on how they were divided.
//
// It is a value, and not thread-safe. A failed Merge changes nothing.
class BinaryMetrics {
 public:
  explicit BinaryMetrics(size_t most_bins = size_t{1} << 18) : most_bins_(most_bins) {}

  void Add(std::span<const float> predictions, std::span<const float> labels);
  Status Merge(const pb::BinaryMetricsState& other);
  pb::BinaryMetricsState State() const;

  int64_t rows() const { return rows_; }
  // None unless both classes were seen and every prediction was a number.
  std::optional<double> Auc() const;
  // Whether some prediction lies outside [0, 1], and so is no probability.
  bool HasRawScores() const;
  // None if there are no rows, or a prediction was no probability.
  std::optional<double> LogLoss() const;

 private:
  struct Counts {
    int64_t negatives = 0;
    int64_t positives = 0;
  };

  void Count(uint32_t bits, Counts counts);
  void Coarsen();

  size_t most_bins_;
  int dropped_bits_ = 0;
  absl::flat_hash_map<uint32_t, Counts> bins_;
  int64_t rows_ = 0;
  ExactSum loss_sum_;
};

}  // namespace oarlock
