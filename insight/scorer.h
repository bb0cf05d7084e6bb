// A model, as far as measuring it needs one.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include <absl/functional/function_ref.h>

#include "insight/encoded_rows.h"

namespace oarlock {

class Predictor;

// Gives as many predictions for each row of the batch, row after row, and may change the batch.
// Several threads call it at once.
using Scorer = std::function<Status(Batch& batch, std::vector<float>& predictions)>;

// `predictor` must outlive the result. For rows that are down-sampled as the training rows were,
// the scorer undoes the model's correction for data.negative_rate.
Scorer ScorerOf(const Predictor* predictor, bool are_rows_down_sampled = false);

// Gives each row's predictions to `take`, in order, on this thread. One that is NaN is an error.
Status ScoreRows(const Scorer& scorer, const EncodedRows& rows, const ColumnShuffle& shuffle,
                 absl::FunctionRef<void(size_t row, std::span<const float> predictions)> take);

}  // namespace oarlock
