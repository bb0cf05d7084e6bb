#include "inference/file_scorer.h"

#include <algorithm>
#include <cmath>

#include "data/row_parser.h"

namespace oarlock {
namespace {

constexpr size_t kBatchRows = 2048;

struct Task {
  Batch batch;
  std::vector<float> predictions;
  Status status;
};

// Returns whether the file may have more.
StatusOr<bool> Fill(RecordSource& source, RowParser& parser, Batch& batch) {
  for (size_t taken = 0; taken < kBatchRows; ++taken) {
    OARLOCK_ASSIGN(const std::optional<Record> record, source.Next());
    if (!record) return false;
    parser.Append(*record, 0, batch);
  }
  return true;
}

Status CheckNumbers(const std::string& path, const Task& task) {
  const auto broken = std::ranges::find_if(task.predictions, [](float p) { return std::isnan(p); });
  if (broken == task.predictions.end()) return OkStatus();
  const size_t outputs = task.predictions.size() / task.batch.rows();
  return Error(StatusCode::kOutOfRange, path, ":",
               task.batch.origins[(broken - task.predictions.begin()) / outputs].line,
               ": the prediction is not a number; the model has diverged");
}

}  // namespace

pb::DataConfig ScoringData(const Predictor& predictor) {
  pb::DataConfig data = predictor.origin()->recipe();
  data.clear_weight();
  return data;
}

Status ScoreFile(const Predictor& predictor, Storage& storage, const std::string& path,
                 const Layout& layout, ThreadPool& pool, ScoreSink sink) {
  const pb::DataConfig recipe = ScoringData(predictor);
  OARLOCK_ASSIGN(const auto source, OpenRecords(storage, path, layout));
  RowParser parser(recipe, layout);
  std::vector<Task> tasks(pool.threads());
  for (bool more = true; more;) {
    int filled = 0;
    for (; more && filled < pool.threads(); ++filled) {
      tasks[filled].batch.Clear(recipe.sparse_size());
      OARLOCK_ASSIGN(more, Fill(*source, parser, tasks[filled].batch));
    }
    pool.Run(filled, [&](int i, int) {
      tasks[i].status = predictor.Predict(tasks[i].batch, tasks[i].predictions);
    });
    for (const Task& task : std::span(tasks).first(filled)) {
      OARLOCK_TRY(task.status);
      OARLOCK_TRY(CheckNumbers(path, task));
      OARLOCK_TRY(sink(task.batch, task.predictions));
    }
  }
  return OkStatus();
}

}  // namespace oarlock
