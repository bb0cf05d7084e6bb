#include "master/next_phase.h"

#include "master/full_tables.h"
#include "master/job_run.h"
#include "master/lost_rows.h"

namespace oarlock {
namespace {

Next TowardsAView(const Situation& now) {
  if (!now.has_all_members) return Next::kWait;
  if (!now.is_indexed) return now.is_past_segment ? Next::kListing : Next::kIndexing;
  if (now.is_study_due) return Next::kStudying;
  if (now.is_trial_due) return Next::kTrial;
  if (now.plan == Recovery::Plan::kPollTrainers) return Next::kPolling;
  if (now.plan == Recovery::Plan::kHandOver) return Next::kHandingOver;
  // A view from the checkpoint would have nothing new to save.
  const bool is_idle = now.is_stopping && now.plan == Recovery::Plan::kFromCheckpoint;
  return is_idle ? Next::kStop : Next::kLoading;
}

// Whatever had to be saved is committed.
StatusOr<Next> OnFromCheckpoint(const Situation& now) {
  OARLOCK_TRY(now.no_good_row);
  if (now.is_stopping) return Next::kStop;
  if (now.is_trained && !now.has_evaluation) return Next::kFinish;
  OARLOCK_TRY(now.is_trained ? OkStatus() : now.full_tables);
  if (now.is_trained || now.is_evaluation_due)
    return now.is_evaluation_indexed ? Next::kEvaluating : Next::kIndexingEvaluation;
  if (now.has_all_steps) return Next::kListing;
  if (now.can_change_pservers) return Next::kChangePservers;
  if (now.can_change_trainers) return Next::kChangeTrainers;
  return now.is_survey_due ? Next::kSurveying : Next::kTraining;
}

}  // namespace

StatusOr<Next> NextPhase(const Situation& now) {
  if (now.is_ending) return now.is_saving || now.has_chores ? Next::kWait : Next::kClosing;
  if (now.plan != Recovery::Plan::kNone) return TowardsAView(now);
  if (now.is_measured) return Next::kCutting;
  // New pservers take their rows from a checkpoint, and an evaluation follows one.
  const bool must_save_all = !now.has_checkpoint || now.has_all_steps || now.is_trained ||
                             now.is_evaluation_due || now.is_stopping || !now.full_tables.ok() ||
                             now.can_change_pservers;
  const bool is_cut_due = !now.is_cut && (must_save_all || now.is_save_due);
  if (now.is_saving && (must_save_all || is_cut_due || now.awaits_a_leaver)) return Next::kWait;
  OARLOCK_TRY(now.is_stopping ? OkStatus() : now.lost_rows);
  return is_cut_due ? Next::kMeasuring : OnFromCheckpoint(now);
}

Situation SituationOf(JobRun& run) {
  const JobState& state = run.state;
  Situation now{.is_ending = run.ending.has_begun(),
                .is_stopping = run.requests.stop_signal != 0,
                .has_chores = !run.chores.idle(),
                .has_all_members = run.roster.IsComplete(),
                .plan = run.recovery.NextStep(state.has_checkpoint()),
                .can_change_trainers = run.roster.CanChange(pb::TRAINER),
                .can_change_pservers = run.roster.CanChange(pb::PSERVER),
                .is_indexed = run.data.dealer(pb::TRAIN) != nullptr,
                .has_checkpoint = state.has_checkpoint(),
                .is_saving = run.saver.busy(),
                .awaits_a_leaver = run.saver.AwaitsALeaver(),
                .is_cut = state.step() == run.CutStep()};
  if (!now.is_indexed) now.is_past_segment = run.data.IsPast();
  if (run.config.build_model && !state.has_checkpoint()) {
    now.is_study_due = !run.data.findings().is_studied;
    now.is_trial_due = !state.job().train().has_epochs();
  }
  if (!run.recovery.is_in_view()) return now;

  const pb::Manifest& live = state.live();
  const int64_t every = state.job().checkpoint().every_steps();
  now.is_save_due = run.requests.timed_save || (every > 0 && state.step() % every == 0);
  now.has_all_steps = run.mode->HasAllSteps();
  now.is_trained = run.IsTrained();
  now.has_evaluation = run.data.HasEvaluation();
  now.is_evaluation_due = run.IsEvaluationDue();
  now.is_evaluation_indexed =
      state.job().data().has_eval_fraction() || run.data.dealer(pb::EVAL) != nullptr;
  now.is_survey_due = !live.data_partitions().empty() && !CurrentPartition(live).has_survey() &&
                      state.step() == state.first_step();

  const std::string rejected = RejectedPath(run.config.job_dir);
  now.lost_rows = CheckLostRows(live, rejected);
  // Steps that are not in lockstep are taken in any order, so an epoch's worth is not every row.
  const bool has_met_every_row =
      live.progress().epoch() > 0 && (now.is_trained || run.mode->is_lockstep());
  if (has_met_every_row && live.progress().rows_trained() == 0)
    now.no_good_row = Mistake("every row of data.train is bad; see ", rejected);
  if (run.requests.tables_full) {
    now.full_tables = absl::ResourceExhaustedError(
        FullTablesAdvice(state.baseline(), run.roster.Active(pb::PSERVER)));
  }
  return now;
}

}  // namespace oarlock
