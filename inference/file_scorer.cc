#include "inference/file_scorer.h"

#include <algorithm>
#include <cmath>

#include "models/conventions.h"

namespace oarlock {

std::vector<bool> ScoredBatch::AreGood() const {
  std::vector<bool> good(records(), true);
  for (size_t i = 0; i < batch.bad_rows.size(); ++i)
    good[batch.bad_rows[i].good_rows_before + i] = false;
  return good;
}

FileScorer::FileScorer(const Predictor* predictor, ThreadPool* pool, std::string path,
                       ShareReader reader, const KeptLayout& layout,
                       const std::vector<std::string>& kept)
    : predictor_(predictor),
      pool_(pool),
      path_(std::move(path)),
      reader_(std::move(reader)),
      data_(predictor->origin()->recipe()) {
  for (int i = 0; i < pool->threads(); ++i) {
    tasks_.emplace_back(
        new Task{{data_, layout.layout, predictor->side_tables()}, {data_, layout, kept}});
    tasks_.back()->scored.kept.resize(kept.size());
  }
}

StatusOr<ScoredBatch*> FileScorer::Next() {
  OARLOCK_TRY(given_ == filled_ ? Refill() : OkStatus());
  if (filled_ == 0) return nullptr;
  Task& task = *tasks_[given_++];
  OARLOCK_TRY(task.status);
  return &task.scored;
}

Status FileScorer::Refill() {
  given_ = 0;
  for (filled_ = 0; filled_ < std::ssize(tasks_); ++filled_) {
    Task& task = *tasks_[filled_];
    task.text.clear();
    task.ends_and_lines.clear();
    const auto copy = [&](const Record& record) {
      task.text += record.text;
      task.ends_and_lines.emplace_back(task.text.size(), record.line);
    };
    OARLOCK_ASSIGN(const bool has_records, reader_.ReadBatch(copy));
    if (!has_records) break;
    task.scored.position = reader_.position();
  }
  if (filled_ > 0) pool_->Run(filled_, [&](int i, int) { tasks_[i]->status = Score(*tasks_[i]); });
  return OkStatus();
}

Status FileScorer::Score(Task& task) const {
  ScoredBatch& scored = task.scored;
  scored.coverage = {};
  scored.batch.missing_rows.resize(data_.dense_size());
  scored.batch.Clear(data_.sparse_size());
  for (std::vector<std::string>& column : scored.kept) column.clear();
  size_t begin = 0;
  for (const auto& [end, line] : task.ends_and_lines) {
    const std::string_view record = std::string_view(task.text).substr(begin, end - begin);
    task.parser.Append({record, line}, 0, scored.batch);
    if (!scored.kept.empty()) task.kept_cells.Append(record, scored.kept);
    begin = end;
  }
  OARLOCK_ASSIGN(scored.outputs,
                 predictor_->RunBatch(scored.batch, counts_coverage_ ? &scored.coverage : nullptr));
  return CheckNumbers(scored);
}

Status FileScorer::CheckNumbers(const ScoredBatch& scored) const {
  for (size_t i = 0; i < scored.outputs.size(); ++i) {
    if (scored.outputs[i].type != DataType::kFloat32) continue;
    const std::span numbers = scored.Numbers<float>(i);
    const auto broken = std::ranges::find_if(numbers, [](float x) { return std::isnan(x); });
    if (broken == numbers.end()) continue;
    const size_t row = (broken - numbers.begin()) / (numbers.size() / scored.batch.rows());
    const std::string& name = predictor_->outputs()[i].name;
    return Error(StatusCode::kOutOfRange, path_, ":", scored.batch.origins[row].line, ": ",
                 name == kPredictionFetch ? "the prediction" : Quote(name),
                 " is not a number; the model has diverged");
  }
  return OkStatus();
}

}  // namespace oarlock
