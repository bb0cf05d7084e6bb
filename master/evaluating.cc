// An evaluation follows a committed checkpoint of its step. So its verdict need not be saved at
// once: a job that goes back to that checkpoint evaluates again.
#include "base/log.h"
#include "master/master.h"
#include "master/resume.h"
#include "master/verdicts.h"

namespace oarlock {

bool Master::HasEvaluation() const {
  return !config_.eval_files.empty() || config_.job.data().has_eval_fraction();
}

bool Master::IsEvaluationDue() const {
  return oarlock::IsEvaluationDue(now_, dealers_.at(pb::TRAIN).rows());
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
  const RowFilter filter = RowFilter::Evaluation(config_.job.data());
  dealers_.emplace(pb::EVAL, Dealer(std::move(files), EvaluationPass(config_.job.train()), filter));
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

Status Master::OpenBestModel() {
  pb::Verdicts& verdicts = *saver_.committed().mutable_verdicts();
  if (!verdicts.has_best()) return OkStatus();
  Status whole = CheckBestModel(*storage_, saver_.store().dir(), saver_.committed());
  if (config_.job.evaluation().keep_best()) return whole;
  const std::string best = Cat("the best model, of step ", verdicts.best().progress().step());
  if (!absl::IsDataLoss(whole)) {
    Warn(best + ", is not the job's while evaluation.keep_best is off");
    return whole;
  }
  Warn(best + ", is damaged, and is given up");
  verdicts.clear_best();
  return OkStatus();
}

// False if `result` cannot be compared with the earlier ones, and so has decided nothing.
bool Master::TakeVerdict(const pb::EvaluationResult& result) {
  pb::Verdicts& verdicts = *now_.mutable_verdicts();
  if (!config_.job.evaluation().has_metric()) return true;
  const uint64_t basis = BasisOf(config_.job, eval_files_);
  const bool is_periodic = IsEvaluationDue();
  if (verdicts.has_best_score() && verdicts.basis() != basis) {
    if (!is_periodic) return false;
    Warn(Cat("the metric or the evaluation rows have changed, so the evaluation at step ", step(),
             " counts as the first"));
    ForgetScores(verdicts);
    verdicts.clear_best();
  }
  verdicts.set_basis(basis);
  Judge(saver_.committed(), result, is_periodic, verdicts);
  return true;
}

Status Master::FinishEvaluating() {
  OARLOCK_ASSIGN(const pb::EvaluationResult result, MergeEvaluation());
  for (const std::string& warning : Warnings(result)) Warn(warning);
  const double rate_factor = now_.verdicts().rate_factor();
  const bool is_comparable = TakeVerdict(result);
  if (IsTrained()) NoteLastLoss();
  WarnUnlessOk(metrics_log_.AddEvaluation(step(), result));
  if (IsTrained()) {
    if (!ServesBest(now_)) {
      summary_.eval = result;
    } else if (is_comparable) {
      summary_.eval = now_.verdicts().best().result();
    } else {
      Warn(
          "the best model was chosen by another metric or on other rows, and stays; to score it on "
          "these, use `oarlock eval`");
    }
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
