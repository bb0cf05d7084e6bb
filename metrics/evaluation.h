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
  explicit Evaluation(const pb::DataConfig& data);

  // The first two are row-major, and `labels` has all the labels. The others are empty without
  // data.group and data.weight.
  void Add(std::span<const float> predictions, std::span<const float> labels,
           std::span<const uint64_t> groups, std::span<const float> weights);
  Status Merge(size_t label, const pb::BinaryMetricsState& state);
  std::vector<pb::BinaryMetricsState> States() const;

  // Of the first label, as in BinaryMetrics.
  bool HasRawScores() const { return labels_[0].raw_rows > 0 || labels_[0].ranks.HasRawScores(); }
  pb::EvaluationResult Result(int64_t rows_rejected) const;

 private:
  struct Label {
    BinaryMetrics ranks;
    GroupAuc groups;
    int64_t rows = 0;
    ExactSum squared_weights;
    ExactSum weight;  // The sums below are weighted.
    ExactSum predictions;
    ExactSum labels;
    ExactSum squared_errors;
    ExactSum squared_labels;
    // With many classes.
    ExactSum hits;
    ExactSum class_losses;
    std::vector<ExactSum> class_weights;
    int64_t raw_rows = 0;
  };

  void AddClasses(std::span<const float> chances, std::span<const float> one_hot, float weight);
  pb::Figures FiguresOf(size_t index) const;
  void CompareWithConstant(size_t index, pb::Figures& figures) const;

  pb::DataConfig data_;  // Only its labels, their objectives and its group.
  size_t width_;
  std::vector<Label> labels_;
};

// Each figure's name, and its value if it has one. Only a label with many classes lists accuracy.
std::vector<std::pair<std::string, std::optional<double>>> NamedFigures(const pb::Figures& figures);

// As summary.json and `oarlock eval` have it.
nlohmann::ordered_json ToJson(const pb::EvaluationResult& result);

// Empty unless the figures are poor. It is a clause that starts with "the model".
std::string WhyPoor(const pb::Figures& figures);

// Why figures are undefined, for people.
std::vector<std::string> Warnings(const pb::EvaluationResult& result);

}  // namespace oarlock
