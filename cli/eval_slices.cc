#include "cli/eval_slices.h"

#include "proto/features.h"

namespace oarlock {
namespace {

constexpr int64_t kMostSlices = 1000;

// Both models are weighted as the first is, or their figures could not be compared.
void AddRow(const ScoredBatch& scored, size_t row, float weight, Evaluation& evaluation) {
  const Batch& batch = scored.batch;
  const auto row_of = [&](auto all) {
    const size_t width = all.size() / batch.rows();
    return all.subspan(row * width, width);
  };
  evaluation.Add(row_of(scored.Numbers<float>(0)), row_of(std::span(batch.labels)),
                 row_of(std::span(batch.groups)), {&weight, 1});
}

Status ReadDifferently(const std::string& path) {
  return Mistake("the model and the baseline do not find the same rows in ", path,
                 "; their settings for the files' format differ");
}

}  // namespace

SlicedEvaluation::SlicedEvaluation(std::vector<pb::DataConfig> recipes, std::string column)
    : recipes_(std::move(recipes)),
      column_(std::move(column)),
      values_(KeyEncoder::OfDecoded(recipes_[0])),
      all_(NewEvaluations()) {}

StatusOr<SlicedEvaluation> SlicedEvaluation::Create(const Predictor& model,
                                                    const Predictor* baseline, std::string column) {
  std::vector<pb::DataConfig> recipes = {model.origin()->recipe()};
  if (baseline != nullptr) recipes.push_back(baseline->origin()->recipe());
  SlicedEvaluation evaluation(recipes, std::move(column));
  if (baseline == nullptr) return evaluation;
  if (IsMulticlass(recipes[0]) || IsMulticlass(recipes[1])) {
    if (LabelNames(recipes[0]) == LabelNames(recipes[1]) &&
        IsMulticlass(recipes[0]) == IsMulticlass(recipes[1]))
      return evaluation;
    return Mistake("a model of many classes needs a baseline of the same label, with many classes");
  }
  for (size_t i = 0; i < model.labels().size(); ++i) {
    const Names& others = baseline->labels();
    const size_t other = std::ranges::find(others, model.labels()[i]) - others.begin();
    if (other == others.size()) continue;
    if (ObjectiveOf(recipes[0], i) != ObjectiveOf(recipes[1], other)) {
      return Mistake("the label ", Quote(others[other]),
                     " is a number to one of the two models, and binary to the other");
    }
    evaluation.common_labels_.emplace_back(i, other);
  }
  if (!evaluation.common_labels_.empty()) return evaluation;
  return Mistake("the model predicts ", Quote(model.labels()[0]), " and the baseline ",
                 Quote(baseline->labels()[0]), "; they need a label in common");
}

SlicedEvaluation::Evaluations SlicedEvaluation::NewEvaluations() const {
  return {recipes_.begin(), recipes_.end()};
}

StatusOr<SlicedEvaluation::Evaluations*> SlicedEvaluation::SliceOf(std::string_view cell) {
  const std::string_view value = values_.Canonical(cell).value_or(cell);
  if (const auto found = slices_.find(value); found != slices_.end()) return &found->second;
  if (std::ssize(slices_) < kMostSlices)
    return &slices_.emplace(value, NewEvaluations()).first->second;
  return Mistake("--by: column ", Quote(column_), " has more than ", Count(kMostSlices, "value"),
                 "; slice by a column with fewer, such as a country or a day");
}

Status SlicedEvaluation::CheckLabels(const std::string& path, const Batch& model, size_t model_row,
                                     const Batch& baseline, size_t baseline_row) const {
  const int64_t line = model.origins[model_row].line;
  if (line != baseline.origins[baseline_row].line) return ReadDifferently(path);
  for (const auto& [own, other] : common_labels_) {
    if (model.labels[model_row * LabelCount(recipes_[0]) + own] ==
        baseline.labels[baseline_row * LabelCount(recipes_[1]) + other]) {
      continue;
    }
    return Mistake(path, ":", line, ": the model and the baseline read the label ",
                   Quote(LabelNames(recipes_[0])[own]),
                   " differently; their data.positive must agree");
  }
  return OkStatus();
}

Status SlicedEvaluation::Add(const std::string& path, const ScoredBatch& model,
                             const ScoredBatch* baseline) {
  const bool has_baseline = recipes_.size() > 1;
  if (has_baseline && (baseline == nullptr || baseline->records() != model.records()))
    return ReadDifferently(path);
  const std::vector<bool> model_good = model.AreGood();
  const std::vector<bool> baseline_good = has_baseline ? baseline->AreGood() : model_good;
  size_t model_rows = 0;
  size_t baseline_rows = 0;
  for (size_t record = 0; record < model.records(); ++record) {
    const size_t model_row = model_good[record] ? model_rows++ : 0;
    const size_t baseline_row = baseline_good[record] ? baseline_rows++ : 0;
    if (!model_good[record] || !baseline_good[record]) {
      ++rejected_rows_;
      continue;
    }
    const float weight = model.batch.weights.empty() ? 1 : model.batch.weights[model_row];
    const auto add_to = [&](Evaluations& evaluations) {
      AddRow(model, model_row, weight, evaluations[0]);
      if (has_baseline) AddRow(*baseline, baseline_row, weight, evaluations[1]);
    };
    OARLOCK_TRY(has_baseline
                    ? CheckLabels(path, model.batch, model_row, baseline->batch, baseline_row)
                    : OkStatus());
    add_to(all_);
    if (column_.empty()) continue;
    OARLOCK_ASSIGN(Evaluations* const slice, SliceOf(model.kept[0][record]));
    add_to(*slice);
  }
  return OkStatus();
}

std::vector<Comparison> SlicedEvaluation::Results() const {
  std::vector<Comparison> results;
  const auto add = [&](const std::optional<std::string>& slice, const Evaluations& evaluations) {
    const int64_t rejected = slice ? 0 : rejected_rows_;
    results.push_back({slice, evaluations[0].Result(rejected)});
    if (evaluations.size() > 1) results.back().baseline = evaluations[1].Result(rejected);
  };
  add(std::nullopt, all_);
  for (const auto& [value, evaluations] : slices_) add(value, evaluations);
  return results;
}

}  // namespace oarlock
