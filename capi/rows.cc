// Raw rows, for a model that a job trained.
#include <algorithm>
#include <optional>

#include "capi/handles.h"
#include "proto/features.h"

using oarlock::InputColumn;
using oarlock::Mistake;
using oarlock::OkStatus;
using oarlock::Status;
using oarlock::StatusOr;
using oarlock::capi::Guard;
using oarlock::capi::Of;
using oarlock::capi::Origin;

namespace {

std::vector<InputColumn> ColumnsOf(const OarlockPredictor* predictor) {
  if (Origin(predictor) == nullptr) return {};
  return oarlock::InputColumns(Origin(predictor)->recipe());
}

std::optional<InputColumn> ColumnAt(const OarlockPredictor* predictor, size_t index) {
  const std::vector<InputColumn> columns = ColumnsOf(predictor);
  if (index >= columns.size()) return {};
  return columns[index];
}

// Views of the caller's texts.
struct Texts {
  oarlock::RawRows rows() const { return {columns, cells}; }

  std::vector<std::string_view> columns;
  std::vector<std::string_view> cells;
};

StatusOr<Texts> ViewTexts(const char* const* columns, size_t column_count, const char* const* cells,
                          const size_t* cell_bytes, size_t rows) {
  Texts texts;
  size_t count = 0;
  if (__builtin_mul_overflow(rows, column_count, &count) || count > texts.cells.max_size()) {
    return Mistake("there cannot be ", rows, " rows of ", column_count, " columns");
  }
  if (columns == nullptr && column_count != 0) return Mistake("the argument 'columns' is null");
  if (cells == nullptr && count != 0) return Mistake("the argument 'cells' is null");
  texts.columns.reserve(column_count);
  for (size_t i = 0; i < column_count; ++i) {
    if (columns[i] == nullptr) return Mistake("the name of column ", i, " is null");
    texts.columns.emplace_back(columns[i]);
  }
  texts.cells.resize(count);
  for (size_t i = 0; i < count; ++i) {
    if (cells[i] == nullptr) continue;
    texts.cells[i] = cell_bytes ? std::string_view(cells[i], cell_bytes[i]) : cells[i];
  }
  return texts;
}

// Exactly one for each label of each of `rows`.
StatusOr<std::vector<float>> Scores(const OarlockPredictor* predictor, const Texts& texts,
                                    size_t rows) {
  OARLOCK_ASSIGN(std::vector<float> scores, Of(predictor).Predict(texts.rows()));
  if (scores.size() / oarlock_label_count(predictor) == rows) return scores;
  return Mistake("the model gave ", scores.size(), " predictions for ", rows, " rows");
}

}  // namespace

size_t oarlock_column_count(const OarlockPredictor* predictor) {
  return ColumnsOf(predictor).size();
}

const char* oarlock_column_name(const OarlockPredictor* predictor, size_t index) {
  const std::optional<InputColumn> column = ColumnAt(predictor, index);
  return column ? column->name->c_str() : nullptr;
}

int32_t oarlock_column_kind(const OarlockPredictor* predictor, size_t index) {
  const std::optional<InputColumn> column = ColumnAt(predictor, index);
  if (!column) return 0;
  return column->is_number() ? OARLOCK_DENSE : OARLOCK_SPARSE;
}

const char* oarlock_column_split(const OarlockPredictor* predictor, size_t index) {
  const std::optional<InputColumn> column = ColumnAt(predictor, index);
  return column ? column->split() : nullptr;
}

size_t oarlock_label_count(const OarlockPredictor* predictor) {
  return Origin(predictor) ? Of(predictor).labels().size() : 0;
}

const char* oarlock_label_name(const OarlockPredictor* predictor, size_t index) {
  return index < oarlock_label_count(predictor) ? Of(predictor).labels()[index].c_str() : nullptr;
}

OarlockError* oarlock_predict(const OarlockPredictor* predictor, const char* const* columns,
                              size_t column_count, const char* const* cells,
                              const size_t* cell_bytes, size_t rows, float* predictions) {
  return Guard({{"predictor", predictor}, {"predictions", predictions, rows}}, [&]() -> Status {
    OARLOCK_ASSIGN(const Texts texts, ViewTexts(columns, column_count, cells, cell_bytes, rows));
    OARLOCK_ASSIGN(const std::vector<float> scores, Scores(predictor, texts, rows));
    const size_t labels = oarlock_label_count(predictor);
    for (size_t row = 0; row < rows; ++row) predictions[row] = scores[row * labels];
    return OkStatus();
  });
}

OarlockError* oarlock_predict_labels(const OarlockPredictor* predictor, const char* const* columns,
                                     size_t column_count, const char* const* cells,
                                     const size_t* cell_bytes, size_t rows, float* predictions,
                                     size_t capacity) {
  return Guard({{"predictor", predictor}, {"predictions", predictions, rows}}, [&]() -> Status {
    OARLOCK_ASSIGN(const Texts texts, ViewTexts(columns, column_count, cells, cell_bytes, rows));
    OARLOCK_ASSIGN(const std::vector<float> scores, Scores(predictor, texts, rows));
    if (scores.size() > capacity) {
      return Mistake("the rows have ", oarlock::Count(std::ssize(scores), "prediction"),
                     ", but the capacity is ", capacity);
    }
    std::ranges::copy(scores, predictions);
    return OkStatus();
  });
}

OarlockError* oarlock_encode(const OarlockPredictor* predictor, const char* const* columns,
                             size_t column_count, const char* const* cells,
                             const size_t* cell_bytes, size_t rows, OarlockTensors* inputs) {
  return Guard({{"predictor", predictor}, {"inputs", inputs}}, [&]() -> Status {
    OARLOCK_ASSIGN(const Texts texts, ViewTexts(columns, column_count, cells, cell_bytes, rows));
    OARLOCK_ASSIGN(inputs->named, Of(predictor).Encode(texts.rows()));
    return OkStatus();
  });
}
