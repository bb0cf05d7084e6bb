// An evaluation follows a committed checkpoint of its step. So its verdict need not be saved at
// once: a job that goes back to that checkpoint evaluates again.
#include "base/log.h"
#include "master/master.h"
#include "master/verdicts.h"

namespace oarlock {

bool Master::HasEvaluation() const {
  return !config_.eval_files.empty() || config_.job.data().has_eval_fraction();
}

int64_t Master::EvaluationPeriod() const {
  return oarlock::EvaluationPeriod(config_.job, dealers_.at(pb::TRAIN).rows());
}

bool Master::IsEvaluationDue() const {
  const int64_t period = EvaluationPeriod();
  return period > 0 && step() % period == 0 && step() > now_.verdicts().step();
}

Status Master::StartEvaluating() {
  if (config_.job.data().has_eval_fraction() && !dealers_.contains(pb::EVAL)) {
    DealEvaluation(dealers_.at(pb::TRAIN).files());
  }
  if (!dealers_.contains(pb::EVAL)) return StartIndexing(pb::EVAL);
  const Dealer& dealer = dealers_.at(pb::EVAL);
  eval_files_.Clear();
  for (const pb::FileIndex& index : dealer.files()) *eval_files_.Add() = index.file();
  phase_ = Phase::kEvaluating;
  eval_parts_.assign(roster_.Active(pb::TRAINER).size(), {});
  for (Seat* seat : roster_.Active(pb::TRAINER))
    Give(*seat).mutable_evaluate()->set_rows(dealer.rows());
  return OkStatus();
}

void Master::DealEvaluation(std::vector<pb::FileIndex> files) {
  dealers_.try_emplace(pb::EVAL, std::move(files), EvaluationPass(config_.job.train()),
                       RowFilter::Evaluation(config_.job.data()));
}

StatusOr<pb::EvaluationResult> Master::MergeEvaluation() {
  Evaluation evaluation(config_.job.data());
  for (const pb::TaskResult& part : std::exchange(eval_parts_, {})) {
    OARLOCK_TRY(evaluation.Merge(0, part.metrics()));
    for (int i = 0; i < part.more_metrics_size(); ++i) {
      OARLOCK_TRY(evaluation.Merge(i + 1, part.more_metrics(i)));
    }
  }
  return evaluation.Result(RowsRejected(eval_files_));
}

Status Master::FinishEvaluating() {
  OARLOCK_ASSIGN(const pb::EvaluationResult result, MergeEvaluation());
  for (const std::string& warning : Warnings(result)) Warn(warning);
  const double rate_factor = now_.verdicts().rate_factor();
  Judge(saver_.committed(), result, IsEvaluationDue(), *now_.mutable_verdicts());
  if (IsTrained()) NoteLastLoss();
  WarnUnlessOk(metrics_log_.AddEvaluation(step(), result));
  if (IsTrained()) {
    summary_.eval = ServesBest(now_) ? now_.verdicts().best().result() : result;
    finished_ = true;
    End(OkStatus());
    return OkStatus();
  }
  phase_ = Phase::kResting;
  if (now_.verdicts().rate_factor() != rate_factor) {
    LogInfo("a plateau: the learning rates fall to ", now_.verdicts().rate_factor(), " of theirs");
    // The members hear of it in the next view.
    Gather();
  }
  // Only the last evaluation's bad rows stay listed.
  return rejects_.Rewind(saver_.committed().rejected_log_bytes());
}

}  // namespace oarlock
