#include "metrics/evaluation.h"

#include <nlohmann/json.hpp>

namespace oarlock {

void Evaluation::Add(std::span<const float> predictions, std::span<const float> labels) {
  const size_t rows = labels.size() / names_.size();
  if (rows == 0) return;
  metrics_.resize(predictions.size() / rows);
  std::vector<float> predicted(rows);
  std::vector<float> actual(rows);
  for (size_t label = 0; label < metrics_.size(); ++label) {
    for (size_t row = 0; row < rows; ++row) {
      predicted[row] = predictions[row * metrics_.size() + label];
      actual[row] = labels[row * names_.size() + label];
    }
    metrics_[label].Add(predicted, actual);
  }
}

Status Evaluation::Merge(size_t label, const pb::BinaryMetricsState& state) {
  if (label >= names_.size()) return Mistake("there are metrics of more labels than the job has");
  metrics_.resize(std::max(metrics_.size(), label + 1));
  return metrics_[label].Merge(state);
}

nlohmann::ordered_json Evaluation::ToJson(int64_t rows_rejected) const {
  using Json = nlohmann::ordered_json;
  const auto figures = [](const BinaryMetrics& metrics) -> Json {
    const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
    return {{"auc", or_null(metrics.Auc())}, {"logloss", or_null(metrics.LogLoss())}};
  };
  Json json = {{"rows", metrics_[0].rows()}};
  json.update(figures(metrics_[0]));
  json["rows_rejected"] = rows_rejected;
  for (size_t label = 0; label < metrics_.size() && metrics_.size() > 1; ++label) {
    json["labels"][names_[label]] = figures(metrics_[label]);
  }
  return json;
}

}  // namespace oarlock
