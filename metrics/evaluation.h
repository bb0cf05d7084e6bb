#pragma once

#include <span>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "metrics/binary_metrics.h"

namespace oarlock {

// The metrics of each label that a model predicts: the first, or all.
class Evaluation {
 public:
  explicit Evaluation(std::vector<std::string> labels) : names_(std::move(labels)), metrics_(1) {}

  // Both are row-major. `labels` has all the labels.
  void Add(std::span<const float> predictions, std::span<const float> labels);
  Status Merge(size_t label, const pb::BinaryMetricsState& state);

  const std::vector<BinaryMetrics>& by_label() const { return metrics_; }
  // As summary.json and `oarlock eval` have it.
  nlohmann::ordered_json ToJson(int64_t rows_rejected) const;

 private:
  std::vector<std::string> names_;
  std::vector<BinaryMetrics> metrics_;
};

}  // namespace oarlock
