#pragma once

#include <map>

#include "data/features/key_encoder.h"
#include "inference/file_scorer.h"
#include "metrics/comparison.h"
#include "metrics/evaluation.h"

namespace oarlock {

// Gathers the metrics of a model, and of a baseline if there is one, on the rows that both accept.
class SlicedEvaluation {
 public:
  // `baseline` may be null, and `column` empty. Models with no label in common are a Mistake.
  static StatusOr<SlicedEvaluation> Create(const Predictor& model, const Predictor* baseline,
                                           std::string column);

  // Both are of the same place in `path`. The model's has `column` as its kept one.
  Status Add(const std::string& path, const ScoredBatch& model, const ScoredBatch* baseline);

  // That of all rows, and then each slice in the order of its value's bytes.
  std::vector<Comparison> Results() const;

 private:
  using Evaluations = std::vector<Evaluation>;  // The model's, and the baseline's.

  SlicedEvaluation(std::vector<pb::DataConfig> recipes, std::string column);
  Evaluations NewEvaluations() const;
  StatusOr<Evaluations*> SliceOf(std::string_view cell);
  Status CheckLabels(const std::string& path, const Batch& model, size_t model_row,
                     const Batch& baseline, size_t baseline_row) const;

  std::vector<pb::DataConfig> recipes_;
  std::string column_;
  KeyEncoder values_;
  // The place of each common label among the model's, and among the baseline's.
  std::vector<std::pair<size_t, size_t>> common_labels_;
  Evaluations all_;
  std::map<std::string, Evaluations, std::less<>> slices_;
  int64_t rejected_rows_ = 0;
};

}  // namespace oarlock
