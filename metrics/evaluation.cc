#include "metrics/evaluation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "proto/features.h"

namespace oarlock {

Evaluation::Evaluation(const pb::DataConfig& data) : width_(PredictedCount(data)), labels_(1) {
  *data_.mutable_label() = data.label();
  *data_.mutable_objective() = data.objective();
  if (data.has_group()) data_.set_group(data.group());
}

void Evaluation::Add(std::span<const float> predictions, std::span<const float> labels,
                     std::span<const uint64_t> groups, std::span<const float> weights) {
  const size_t rows = labels.size() / width_;
  if (rows == 0) return;
  const auto weight_of = [&](size_t row) { return weights.empty() ? 1 : weights[row]; };
  if (IsMulticlass(data_)) {
    for (size_t row = 0; row < rows; ++row) {
      AddClasses(predictions.subspan(row * width_, width_), labels.subspan(row * width_, width_),
                 weight_of(row));
    }
    return;
  }
  labels_.resize(predictions.size() / rows);
  for (size_t index = 0; index < labels_.size(); ++index) {
    Label& label = labels_[index];
    const bool is_binary = IsBinary(data_, index);
    for (size_t row = 0; row < rows; ++row) {
      const float predicted = predictions[row * labels_.size() + index];
      const float actual = labels[row * width_ + index];
      if (actual == kMissingLabel) continue;
      const double weight = weight_of(row);
      const double error = static_cast<double>(predicted) - actual;
      ++label.rows;
      label.weight.Add(weight);
      label.squared_weights.Add(weight * weight);
      label.predictions.Add(weight * predicted);
      label.labels.Add(weight * actual);
      label.squared_errors.Add(weight * error * error);
      label.squared_labels.Add(weight * actual * actual);
      if (is_binary) label.ranks.Add(predicted, actual > 0, weight_of(row));
      if (is_binary && !groups.empty())
        label.groups.Add(groups[row], predicted, actual > 0, weight_of(row));
    }
  }
}

// Of classes with equal chances, the first is the one that is predicted.
void Evaluation::AddClasses(std::span<const float> chances, std::span<const float> one_hot,
                            float weight) {
  Label& label = labels_[0];
  const auto actual = std::ranges::max_element(one_hot) - one_hot.begin();
  ++label.rows;
  label.weight.Add(weight);
  label.squared_weights.Add(static_cast<double>(weight) * weight);
  label.predictions.Add(std::accumulate(chances.begin(), chances.end(), 0.0));
  if (std::ranges::max_element(chances) - chances.begin() == actual) label.hits.Add(weight);
  label.class_weights.resize(width_);
  label.class_weights[actual].Add(weight);
  label.class_losses.Add(weight * LogLossOf(chances[actual]));
  label.raw_rows += std::ranges::any_of(chances, IsRawScore) ? 1 : 0;
}

Status Evaluation::Merge(size_t index, const pb::BinaryMetricsState& state) {
  if (std::cmp_greater_equal(index, LabelCount(data_))) {
    return Error(StatusCode::kInternal, "there are metrics of more labels than the job has");
  }
  labels_.resize(std::max(labels_.size(), index + 1));
  Label& label = labels_[index];
  label.rows += state.rows();
  label.raw_rows += state.raw_rows();
  label.weight.Merge(state.weight());
  label.squared_weights.Merge(state.squared_weights());
  label.hits.Merge(state.hits());
  label.class_losses.Merge(state.class_losses());
  label.predictions.Merge(state.predictions());
  label.labels.Merge(state.labels());
  label.squared_errors.Merge(state.squared_errors());
  label.squared_labels.Merge(state.squared_labels());
  label.class_weights.resize(
      std::max<size_t>(label.class_weights.size(), state.class_weights_size()));
  for (int i = 0; i < state.class_weights_size(); ++i)
    label.class_weights[i].Merge(state.class_weights(i));
  OARLOCK_TRY(label.groups.Merge(state.groups()));
  return label.ranks.Merge(state);
}

std::vector<pb::BinaryMetricsState> Evaluation::States() const {
  std::vector<pb::BinaryMetricsState> states;
  for (const Label& label : labels_) {
    pb::BinaryMetricsState& state = states.emplace_back(label.ranks.State());
    state.set_rows(label.rows);
    state.set_raw_rows(label.raw_rows);
    *state.mutable_weight() = label.weight.State();
    *state.mutable_squared_weights() = label.squared_weights.State();
    *state.mutable_hits() = label.hits.State();
    *state.mutable_class_losses() = label.class_losses.State();
    *state.mutable_predictions() = label.predictions.State();
    *state.mutable_labels() = label.labels.State();
    *state.mutable_squared_errors() = label.squared_errors.State();
    *state.mutable_squared_labels() = label.squared_labels.State();
    for (const ExactSum& weight : label.class_weights) *state.add_class_weights() = weight.State();
    *state.mutable_groups() = label.groups.State();
  }
  return states;
}

pb::Figures Evaluation::FiguresOf(size_t index) const {
  const Label& label = labels_[index];
  pb::Figures figures;
  figures.set_label(LabelNames(data_)[index]);
  figures.set_rows(label.rows);
  if (figures.rows() == 0 || !std::isfinite(label.predictions.value())) {
    figures.set_note(figures.rows() == 0 ? "there are no rows" : "a prediction is not finite");
    return figures;
  }
  const double weight = label.weight.value();
  if (weight == 0) {
    figures.set_note("every row has a weight of 0");
    return figures;
  }
  if (IsMulticlass(data_)) {
    figures.set_accuracy(label.hits.value() / weight);
    if (label.raw_rows == 0) figures.set_logloss(label.class_losses.value() / weight);
    if (label.raw_rows > 0)
      figures.set_note("log loss is undefined: some predictions lie outside [0, 1]");
    return figures;
  }
  const bool is_raw = label.ranks.HasRawScores();
  figures.set_rmse(std::sqrt(label.squared_errors.value() / weight));
  const double calibration = label.predictions.value() / label.labels.value();
  if (std::isfinite(calibration) && !is_raw) figures.set_calibration(calibration);
  if (!IsBinary(data_, index)) return figures;
  if (const auto loss = label.ranks.LogLoss()) figures.set_logloss(*loss);
  if (const auto auc = label.ranks.Auc()) figures.set_auc(*auc);
  if (const auto auc = label.groups.Value()) figures.set_group_auc(*auc);
  if (!figures.has_auc()) {
    figures.set_note("AUC is undefined: the rows have only one class, and it needs both classes");
  } else if (data_.has_group() && !figures.has_group_auc()) {
    figures.set_note("group_auc is undefined: each group has only one class");
  } else if (is_raw) {
    figures.set_note(
        "log loss and calibration are undefined: some predictions lie outside [0, 1], so they are "
        "no probabilities");
  }
  return figures;
}

// A model that is right can lose by chance, but by less than 5 nats at three standard deviations.
// The constant also gains half a nat for each number that it fits to these rows.
void Evaluation::CompareWithConstant(size_t index, pb::Figures& figures) const {
  constexpr double kChanceNats = 5;
  constexpr double kClearlyWorse = 1.02;
  const Label& label = labels_[index];
  if (!figures.has_logloss() && !figures.has_rmse()) return;
  const double weight = label.weight.value();
  const double mean = label.labels.value() / weight;
  // Rows of uneven weight say as much as this many rows of equal weight.
  const double rows =
      std::min(weight * weight / label.squared_weights.value(), static_cast<double>(label.rows));
  std::vector<double> shares;
  if (IsBinary(data_, index)) shares = {mean, 1 - mean};
  for (const ExactSum& each : label.class_weights) shares.push_back(each.value() / weight);
  const auto judge = [&](double own, double constant, double nats_a_row) {
    figures.set_is_poor(constant > 0 && own > kClearlyWorse * constant &&
                        nats_a_row * rows > kChanceNats + static_cast<double>(shares.size()) / 2);
  };
  if (figures.has_rmse()) {
    const double squares = label.squared_labels.value() / weight;
    // Less than this is the rounding of the sums.
    const double variance = squares - mean * mean > 1e-13 * squares ? squares - mean * mean : 0;
    figures.set_constant_rmse(std::sqrt(variance));
  }
  if (figures.has_logloss()) {
    double entropy = 0;
    for (const double share : shares) entropy -= share > 0 ? share * std::log(share) : 0;
    figures.set_constant_logloss(entropy);
    judge(figures.logloss(), entropy, figures.logloss() - entropy);
  } else if (IsRegression(data_, index)) {
    judge(figures.rmse(), figures.constant_rmse(),
          std::log(figures.rmse() / figures.constant_rmse()));
  }
}

pb::EvaluationResult Evaluation::Result(int64_t rows_rejected) const {
  pb::EvaluationResult result;
  for (size_t index = 0; index < labels_.size(); ++index)
    CompareWithConstant(index, *result.add_labels() = FiguresOf(index));
  result.set_rows_rejected(rows_rejected);
  return result;
}

std::vector<std::pair<std::string, std::optional<double>>> NamedFigures(
    const pb::Figures& figures) {
  const auto given = [](bool has, double value) {
    return has ? std::optional(value) : std::nullopt;
  };
  std::vector<std::pair<std::string, std::optional<double>>> named = {
      {"auc", given(figures.has_auc(), figures.auc())},
      {"logloss", given(figures.has_logloss(), figures.logloss())},
      {"group_auc", given(figures.has_group_auc(), figures.group_auc())},
      {"calibration", given(figures.has_calibration(), figures.calibration())},
      {"rmse", given(figures.has_rmse(), figures.rmse())}};
  if (figures.has_accuracy()) named.emplace_back("accuracy", figures.accuracy());
  return named;
}

nlohmann::ordered_json ToJson(const pb::EvaluationResult& result) {
  using Json = nlohmann::ordered_json;
  Json json;
  const auto write = [](const pb::Figures& figures, Json& to) {
    for (const auto& [name, value] : NamedFigures(figures))
      to[name] = value ? Json(*value) : Json();
    if (figures.has_constant_logloss()) to["constant_logloss"] = figures.constant_logloss();
    if (figures.has_constant_rmse()) to["constant_rmse"] = figures.constant_rmse();
    if (figures.is_poor()) to["poor"] = WhyPoor(figures);
    if (!figures.note().empty()) to["note"] = figures.note();
  };
  if (result.labels().empty()) return json;
  json["rows"] = result.labels(0).rows();
  write(result.labels(0), json);
  json["rows_rejected"] = result.rows_rejected();
  if (result.labels_size() == 1) return json;
  for (const pb::Figures& figures : result.labels()) {
    json["labels"][figures.label()]["rows"] = figures.rows();
    write(figures, json["labels"][figures.label()]);
  }
  return json;
}

std::string WhyPoor(const pb::Figures& figures) {
  if (!figures.is_poor()) return "";
  const bool is_log = figures.has_constant_logloss();
  return absl::StrFormat(
      "the model is clearly worse than a constant: its %s for %s is %.4g, and always predicting "
      "the mean gives %.4g",
      is_log ? "log loss" : "RMSE", Quote(figures.label()),
      is_log ? figures.logloss() : figures.rmse(),
      is_log ? figures.constant_logloss() : figures.constant_rmse());
}

std::vector<std::string> Warnings(const pb::EvaluationResult& result) {
  std::vector<std::string> warnings;
  for (const pb::Figures& figures : result.labels()) {
    if (figures.note().empty()) continue;
    warnings.push_back(Cat("in the evaluation of ", Quote(figures.label()), ", ", figures.note()));
  }
  return warnings;
}

}  // namespace oarlock
