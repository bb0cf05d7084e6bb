#include "insight/scorer.h"

#include <algorithm>
#include <cmath>

#include "data/formats/file_share.h"
#include "inference/predictor.h"

namespace oarlock {

Scorer ScorerOf(const Predictor* predictor, bool are_rows_down_sampled) {
  return [=](Batch& batch, std::vector<float>& predictions) -> Status {
    OARLOCK_TRY(predictor->Predict(batch, predictions));
    const pb::DataConfig& recipe = predictor->origin()->recipe();
    if (!are_rows_down_sampled || !recipe.has_negative_rate()) return OkStatus();
    for (float& p : predictions)
      p = static_cast<float>(p / (p + (1.0 - p) * recipe.negative_rate()));
    return OkStatus();
  };
}

Status ScoreRows(const Scorer& scorer, const EncodedRows& rows, const ColumnShuffle& shuffle,
                 absl::FunctionRef<void(size_t, std::span<const float>)> take) {
  Batch batch;
  std::vector<float> predictions;
  for (size_t first = 0; first < rows.rows(); first += kScoredBatchRows) {
    const Range range = {first, std::min<size_t>(first + kScoredBatchRows, rows.rows())};
    rows.Fill(range, shuffle, batch);
    OARLOCK_TRY(scorer(batch, predictions));
    if (std::ranges::any_of(predictions, [](float p) { return std::isnan(p); })) {
      return Error(StatusCode::kOutOfRange, "a prediction is not a number",
                   shuffle.donors.empty() ? "; the model has diverged"
                                          : " once " + Quote(shuffle.column) + " is shuffled");
    }
    const size_t width = predictions.size() / range.size();
    for (size_t i = 0; i < range.size(); ++i)
      take(first + i, std::span(predictions).subspan(i * width, width));
  }
  return OkStatus();
}

}  // namespace oarlock
