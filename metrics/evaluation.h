#pragma once

#include <span>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "metrics/binary_metrics.h"
#include "metrics/group_auc.h"
#include "proto/job.pb.h"

namespace oarlock {

// The metrics of each label that a model predicts: the first, or all. They do not depend on the
// order of the rows, or on how they were divided. It is a value, and not thread-safe. After a
// failed Merge it may hold a part of that state, so its results must not be used.
class Evaluation {
 public:
  explicit Evaluation(pb::DataConfig data) : data_(std::move(data)), labels_(1) {}

  // The first two are row-major, and `labels` has all the labels. `groups` is empty without
  // data.group.
  void Add(std::span<const float> predictions, std::span<const float> labels,
           std::span<const uint64_t> groups);
  Status Merge(size_t label, const pb::BinaryMetricsState& state);
  std::vector<pb::BinaryMetricsState> States() const;

  // Of the first label, as in BinaryMetrics.
  bool HasRawScores() const { return labels_[0].ranks.HasRawScores(); }
  pb::EvaluationResult Result(int64_t rows_rejected) const;

 private:
  struct Label {
    BinaryMetrics ranks;
    GroupAuc groups;
    int64_t rows = 0;
    ExactSum predictions;
    ExactSum labels;
    ExactSum squared_errors;
  };

  pb::Figures FiguresOf(size_t index) const;

  pb::DataConfig data_;
  std::vector<Label> labels_;
};

// Each figure's name, and its value if it has one.
std::vector<std::pair<std::string, std::optional<double>>> NamedFigures(const pb::Figures& figures);

// As summary.json and `oarlock eval` have it.
nlohmann::ordered_json ToJson(const pb::EvaluationResult& result);

// Why figures are undefined, for people.
std::vector<std::string> Warnings(const pb::EvaluationResult& result);

}  // namespace oarlock
