#include "master/reports.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "master/drift.h"

namespace oarlock {

void Reports::Warn(const std::string& text) {
  if (!warned_.insert(text).second) return;
  LogWarning(text);
  summary_.warnings.push_back(text);
}

void Reports::Attempt(std::function<Status(MasterFolder&)> work) {
  chores_.Add(std::move(work), [this](const Status& status) {
    if (!status.ok()) Warn(Message(status));
    return OkStatus();
  });
}

void Reports::OnOpened() {
  first_own_partition_ = state_.partition_count() - (EndsPartition(state_.live()) ? 0 : 1);
  written_partitions_ = 0;
}

void Reports::OnIndexing() {
  if (!first_indexing_seconds_) first_indexing_seconds_ = clock_.NowSeconds();
}

void Reports::OnPartition() {
  const int count = state_.partition_count();
  if (count == 0) return;
  // The last one that was written may have changed since.
  const int first = std::max(std::exchange(written_partitions_, count) - 1, 0);
  std::vector<std::string> lines;
  for (int i = first; i < count; ++i) {
    const pb::DataPartition& partition = state_.partition(i);
    lines.push_back(ToJson(state_.job().data(), partition)
                        .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    if (i < first_own_partition_) continue;
    for (const std::string& text : partition.warnings()) Warn(text);
  }
  Attempt([first, lines = std::move(lines)](MasterFolder& folder) {
    return folder.WritePartitions(first, lines);
  });
}

void Reports::OnLoading() {
  schedule_ = Schedule(state_.live());
  Attempt([step = state_.step(), log_steps = state_.job().train().log_steps()](
              MasterFolder& folder) { return folder.metrics().Rewind(step, log_steps); });
}

void Reports::OnLoaded() {
  const int64_t rows = state_.live().progress().rows_trained();
  rows_at_start_ = std::min(rows, rows_at_start_.value_or(rows));
}

void Reports::OnCheckpoint() {
  ++summary_.checkpoints;
  LogInfo("checkpoint at step ", state_.committed().progress().step());
}

void Reports::OnEvaluation(const pb::EvaluationResult& result) {
  Attempt([step = state_.step(), result](MasterFolder& folder) {
    return folder.metrics().AddEvaluation(step, result);
  });
}

void Reports::OnReport(const pb::Caller& trainer, const pb::Report& report, const pb::Notes& notes,
                       const pb::Term& term) {
  summary_.Note(report);
  timeline_.AddReport(trainer, report);
  timeline_.AddSpans(trainer, notes, clock_.NowSeconds());
  for (const pb::Notes::Point& point : notes.points()) {
    if (point.term().generation() == term.generation() && point.term().view() == term.view())
      OnLoss(point.step(), point.loss());
  }
}

void Reports::OnLoss(int64_t steps, double loss) {
  Attempt([steps, loss, factor = schedule_.FactorAt(steps - 1)](MasterFolder& folder) {
    return folder.metrics().AddLoss(steps, loss, factor);
  });
}

void Reports::OnLastStep() {
  const pb::Progress& progress = state_.live().progress();
  if (progress.window_rows() == 0) return;
  OnLoss(progress.step(), progress.window_loss_sum() / static_cast<double>(progress.window_rows()));
}

Summary Reports::Summarize(int64_t reached_step) {
  const pb::Progress& saved = state_.baseline().progress();
  if (const int64_t lost = reached_step - saved.step(); lost > 0) {
    Warn(Cat("not saved, and to be replayed by the next run: ", Count(lost, "step")));
  }
  if (summary_.saw_positive != summary_.saw_negative) {
    Warn(Cat("every row of this run had label ", summary_.saw_positive ? 1 : 0,
             "; check data.label and data.positive"));
  }
  pb::Manifest checkpoint = state_.baseline();
  *checkpoint.mutable_files() = state_.live().files();  // As rejected.tsv has them.
  *checkpoint.mutable_recoveries() = state_.live().recoveries();
  Summary summary = summary_;
  const pb::EvaluationResult& eval =
      checkpoint.has_latest_rows() ? checkpoint.latest_rows().result() : summary.eval;
  for (const pb::Figures& figures : eval.labels()) {
    if (figures.is_poor()) summary.warnings.push_back(WhyPoor(figures));
  }
  summary.checkpoint = state_.archive().Restore(checkpoint);
  if (rows_at_start_ && first_indexing_seconds_ && trained_seconds_ > *first_indexing_seconds_) {
    summary.samples_per_second = static_cast<double>(saved.rows_trained() - *rows_at_start_) /
                                 (trained_seconds_ - *first_indexing_seconds_);
  }
  return summary;
}

}  // namespace oarlock
