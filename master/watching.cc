// What the master records for people: the curves, the timeline and the summary.
#include "base/log.h"
#include "master/master.h"
#include "master/verdicts.h"

namespace oarlock {

void Master::Warn(const std::string& text) {
  if (std::ranges::count(summary_.warnings, text) > 0) return;
  LogWarning(text);
  summary_.warnings.push_back(text);
}

void Master::WarnUnlessOk(const Status& status) {
  if (!status.ok()) Warn(Message(status));
}

void Master::TakeNotes(const pb::Caller& caller, const pb::Report& report, const pb::Notes& notes) {
  if (caller.role() != pb::TRAINER) return;
  timeline_.AddReport(caller, report);
  timeline_.AddSpans(caller, notes, clock_->NowSeconds());
  for (const pb::Notes::Point& point : notes.points()) {
    const bool is_current =
        point.term().generation() == term_.generation() && point.term().view() == term_.view();
    if (is_current && phase_ != Phase::kEnded) NoteLoss(point.step(), point.loss());
  }
}

void Master::NoteLoss(int64_t steps, double loss) {
  WarnUnlessOk(metrics_log_.AddLoss(steps, loss, schedule_.FactorAt(steps - 1)));
}

void Master::NoteLastLoss() {
  const pb::Progress& progress = now_.progress();
  if (progress.window_rows() == 0) return;
  NoteLoss(step(), progress.window_loss_sum() / static_cast<double>(progress.window_rows()));
}

void Master::NotePhase() {
  static const std::map<Phase, std::string_view> names = {{Phase::kIndexing, "indexing"},
                                                          {Phase::kTraining, "training"},
                                                          {Phase::kEvaluating, "evaluation"},
                                                          {Phase::kSurveying, "evaluation"},
                                                          {Phase::kResting, "checkpoint"},
                                                          {Phase::kMeasuring, "checkpoint"},
                                                          {Phase::kCutting, "checkpoint"},
                                                          {Phase::kEnding, "checkpoint"},
                                                          {Phase::kEnded, "ended"}};
  timeline_.Enter(names.contains(phase_) ? names.at(phase_) : "regrouping", clock_->NowSeconds());
}

Status Master::WriteResults() {
  NotePhase();
  WarnUnlessOk(metrics_log_.Sync());
  WarnUnlessOk(rejects_.Sync());
  if (config_.job.train().trace()) {
    WarnUnlessOk(storage_->Replace(config_.job_dir + "/trace.json", timeline_.Trace()));
  }
  return storage_->Replace(SummaryPath(config_.job_dir), Summarize().ToJson(timeline_));
}

Summary Master::Summarize() {
  const pb::Progress& saved = saver_.committed().progress();
  if (const int64_t lost = outages_.reached() - saved.step(); lost > 0) {
    Warn(Cat("not saved, and to be replayed by the next run: ", Count(lost, "step")));
  }
  if (summary_.saw_positive != summary_.saw_negative) {
    Warn(Cat("every row of this run had label ", summary_.saw_positive ? 1 : 0,
             "; check data.label and data.positive"));
  }
  Summary summary = summary_;
  summary.state = State();
  summary.error = error_;
  summary.checkpoint = saver_.committed();
  *summary.checkpoint.mutable_files() = now_.files();  // As rejected.tsv has them.
  *summary.checkpoint.mutable_recoveries() = now_.recoveries();
  summary.stopped_early =
      HasStoppedEarly(config_.job, now_.verdicts()) && (step() < TotalSteps() || !pending_.empty());
  if (is_async()) summary.staleness = ledger_.staleness();
  if (rows_at_start_ && indexing_seconds_ && trained_seconds_ > *indexing_seconds_) {
    summary.samples_per_second = static_cast<double>(saved.rows_trained() - *rows_at_start_) /
                                 (trained_seconds_ - *indexing_seconds_);
  }
  return summary;
}

}  // namespace oarlock
