#include "master/phases/scoring.h"

#include "base/log.h"
#include "master/drift.h"
#include "master/latest_rows.h"
#include "master/partition_faults.h"
#include "master/phases/training.h"
#include "master/phases/view.h"
#include "master/verdicts.h"

namespace oarlock::phase {
namespace {

StatusOr<pb::EvaluationResult> Merge(const pb::DataConfig& data,
                                     const std::map<int, pb::TaskResult>& results,
                                     int64_t rows_rejected) {
  Evaluation evaluation(data);
  for (const auto& [rank, result] : results) {
    for (int label = 0; label < result.metrics_size(); ++label)
      OARLOCK_TRY(evaluation.Merge(label, result.metrics(label)));
  }
  return evaluation.Result(rows_rejected);
}

// False if `result` cannot be compared with the earlier ones, and so has decided nothing.
bool TakeVerdict(JobRun& run, const DataFiles& files, const pb::EvaluationResult& result) {
  if (!run.state.job().evaluation().has_metric()) return true;
  pb::Verdicts& verdicts = *run.state.live().mutable_verdicts();
  const uint64_t basis = BasisOf(run.state.job(), files);
  const bool is_periodic = run.IsEvaluationDue();
  if (verdicts.has_best_score() && verdicts.basis() != basis) {
    if (!is_periodic) return false;
    run.reports.Warn(
        Cat("the metric or the evaluation rows have changed, so the evaluation at step ",
            run.state.step(), " counts as the first"));
    ForgetScores(verdicts);
    verdicts.clear_best();
  }
  verdicts.set_basis(basis);
  Judge(run.state.baseline(), result, is_periodic, verdicts);
  return true;
}

void FinishJob(JobRun& run, const pb::EvaluationResult& result, bool is_comparable) {
  const pb::Manifest& live = run.state.live();
  if (HasLatestRowsToTrain(run)) {
    BeginLatestRows(run, ServesBest(live) ? live.verdicts().best().result() : result);
    return;
  }
  if (!ServesBest(live)) {
    run.reports.OnFinalEvaluation(result);
  } else if (is_comparable) {
    run.reports.OnFinalEvaluation(live.verdicts().best().result());
  } else {
    run.reports.Warn(
        "the best model was chosen by another metric or on other rows, and stays; to score it on "
        "these, use `oarlock eval`");
  }
  run.ending.is_finished = true;
  run.End(OkStatus());
}

}  // namespace

Status Scoring::Accept(JobRun& /*run*/, Seat& seat, const pb::Task& /*task*/,
                       const pb::TaskResult& result) {
  results[seat.rank] = result;
  return OkStatus();
}

Status Evaluating::Start(JobRun& run) {
  // Rows that are held out lie in the training files.
  if (run.data.dealer(pb::EVAL) == nullptr)
    run.data.SetDealer(pb::EVAL, run.data.dealer(pb::TRAIN)->files());
  const Dealer& dealer = *run.data.dealer(pb::EVAL);
  for (const pb::FileIndex& index : dealer.files()) *files.Add() = index.file();
  for (Seat* seat : run.roster.Active(pb::TRAINER))
    run.Give(*seat).mutable_evaluate()->set_rows(dealer.rows());
  return OkStatus();
}

Status Evaluating::Reject(JobRun& run, const Seat& trainer, const pb::RejectRequest& request) {
  int64_t& last = last_sequence[trainer.rank];
  if (request.sequence() <= last) return OkStatus();
  last = request.sequence();
  return run.rejects.Add(request.rows(), files);
}

Status Evaluating::Finish(JobRun& run) const {
  OARLOCK_ASSIGN(const pb::EvaluationResult result,
                 Merge(run.state.job().data(), results, RowsRejected(files)));
  for (const std::string& warning : Warnings(result)) run.reports.Warn(warning);
  const double factor_before = run.state.live().verdicts().rate_factor();
  const bool is_comparable = TakeVerdict(run, files, result);
  if (run.IsTrained() && !HasLatestRowsToTrain(run)) run.reports.OnLastStep();
  run.reports.OnEvaluation(result);
  if (run.IsTrained()) {
    FinishJob(run, result, is_comparable);
    return OkStatus();
  }
  if (const double factor = run.state.live().verdicts().rate_factor(); factor != factor_before) {
    LogInfo("a plateau: the learning rates fall to ", factor, " of theirs");
    // The members hear of it in the next view.
    run.Regroup();
  }
  // Only the last evaluation's bad rows stay listed.
  RewindRejected(run);
  return OkStatus();
}

Status Surveying::Start(JobRun& run) {
  // What needs no survey is found before one.
  OARLOCK_TRY(CheckFirstStep(run.state));
  const Dealer& dealer = *run.data.dealer(pb::TRAIN);
  run.data.SetDealer(pb::SURVEY, dealer.files());
  for (Seat* seat : run.roster.Active(pb::TRAINER)) {
    pb::EvaluateTask& task = *run.Give(*seat).mutable_evaluate();
    task.set_rows(dealer.rows());
    task.set_is_survey(true);
    task.set_is_whole(run.data.findings().needs_whole_survey);
  }
  return OkStatus();
}

Status Surveying::Finish(JobRun& run) const {
  JobState& state = run.state;
  const pb::DataConfig& data = state.job().data();
  run.data.DropDealer(pb::SURVEY);
  pb::Survey survey;
  for (const auto& [rank, result] : results) OARLOCK_TRY(MergeSurvey(result.survey(), survey));
  OARLOCK_ASSIGN(const pb::EvaluationResult scores, Merge(data, results, /*rows_rejected=*/0));
  if (LifetimeSteps(state.live()) > 0) *survey.mutable_figures() = scores.labels();
  // A sample is of whole shards. In files that are sorted, say by label, it can be far off by
  // chance, so one that looks wrong is set aside, and all rows are surveyed.
  bool& needs_whole = run.data.findings().needs_whole_survey;
  if (!needs_whole && run.data.dealer(pb::TRAIN)->rows() > data.survey_rows()) {
    pb::Manifest trial = state.live();
    *trial.mutable_data_partitions()->rbegin()->mutable_survey() = survey;
    needs_whole = !PartitionFaults(trial, state.archive()).empty();
    if (needs_whole) return OkStatus();
  }
  state.SetSurvey(survey);
  run.reports.OnPartition();
  return OkStatus();
}

}  // namespace oarlock::phase
