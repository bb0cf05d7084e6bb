#include <algorithm>

#include "base/log.h"
#include "checkpoint/part.h"
#include "master/lost_rows.h"
#include "master/master.h"
#include "master/verdicts.h"

namespace oarlock {

void Master::Advance() {
  while (!IsWaiting()) EndUnlessOk(StartNextPhase());
  NotePhase();
}

bool Master::IsWaiting() {
  if (phase_ == Phase::kEnded || roster_.AnyTask()) return true;
  if (phase_ == Phase::kEnding) return saver_.busy();
  if (phase_ == Phase::kGathering) return !roster_.IsComplete();
  return phase_ == Phase::kResting && saver_.busy() &&
         (MustSaveAll() || IsCutDue() || AwaitsALeaver());
}

Status Master::StartNextPhase() {
  switch (phase_) {
    case Phase::kGathering:
      return StartView();
    case Phase::kIndexing:
      return FinishIndexing();
    case Phase::kHolding:
      return StartHandover();
    case Phase::kHandingOver:
      phase_ = Phase::kGathering;
      break;
    case Phase::kLoading:
      return FinishLoading();
    case Phase::kResting:
      return GoOn();
    case Phase::kTraining:
      phase_ = Phase::kResting;
      trained_seconds_ = clock_->NowSeconds();
      return rejects_.Settle(step(), *now_.mutable_files());
    case Phase::kMeasuring:
      return StartCutting();
    case Phase::kCutting:
      phase_ = Phase::kResting;
      break;
    case Phase::kEvaluating:
      return FinishEvaluating();
    case Phase::kSurveying:
      return FinishSurveying();
    case Phase::kEnding:
    case Phase::kEnded:
      End(OkStatus());
  }
  return OkStatus();
}

pb::Task& Master::Give(Seat& seat) {
  pb::Task& task = seat.task.emplace();
  task.set_id(++tasks_given_);
  *task.mutable_term() = term_;
  seat.reject_sequence = 0;
  seat.unfetched_seconds = clock_->NowSeconds();
  return task;
}

void Master::Accept(Seat& seat, const pb::Task& task, const pb::TaskResult& result) {
  // Only these results tell of the present view's tables.
  if (task.has_train() || (seat.role == pb::PSERVER && (task.has_load() || task.has_hold()))) {
    tables_full_ |= result.report().tables_full();
    pause_ |= tables_full_;
  }
  if (task.has_index()) {
    AcceptIndex(seat, result.index());
  } else if (task.has_hold()) {
    seat.measured = result.report();
    const pb::Progress& progress = result.report().progress();
    const bool is_live =
        result.held().generation() == term_.generation() && result.held().view() == live_view_;
    if (is_live && (!earliest_held_ || progress.step() < earliest_held_->progress.step())) {
      earliest_held_ = {&seat, progress};
    }
  } else if (task.save().for_handover()) {
    handover_ = result.part();
  } else if (task.has_save() && !task.save().background()) {
    EndUnlessOk(AcceptPart(task.id(), result.part()));
  } else if (task.has_evaluate()) {
    eval_parts_[seat.rank] = result;
  }
}

bool Master::HasAllSteps() const {
  return is_async() ? ledger_.HasAll(TotalSteps()) : step() >= TotalSteps();
}

bool Master::IsTrained() const {
  return HasStoppedEarly(config_.job, now_.verdicts()) || (HasAllSteps() && !HasNextPartition());
}

bool Master::AwaitsALeaver() {
  return std::ranges::any_of(roster_.All(), [&](const Seat* seat) {
    return seat->role == pb::TRAINER && !seat->wanted && saver_.Awaits(seat);
  });
}

// New pservers take their rows from a checkpoint, and an evaluation follows one.
bool Master::MustSaveAll() {
  return saver_.committed().parts().empty() || HasAllSteps() || IsTrained() || IsEvaluationDue() ||
         stop_signal_ != 0 || tables_full_ || roster_.CanChange(pb::PSERVER);
}

bool Master::IsCutDue() {
  const int64_t every = config_.job.checkpoint().every_steps();
  return step() != saver_.cut_step() &&
         (MustSaveAll() || save_due_ || (every > 0 && step() % every == 0));
}

Status Master::GoOn() {
  OARLOCK_TRY(stop_signal_ == 0 ? CheckLostRows(now_, RejectedPath(config_.job_dir)) : OkStatus());
  if (IsCutDue()) {
    phase_ = Phase::kMeasuring;
    if (!roster_.IsElastic()) return OkStatus();
    pb::HoldTask hold;
    hold.set_steps(step());
    ledger_.AddGrants(*hold.mutable_grants());
    for (Seat* seat : roster_.Active(pb::PSERVER)) *Give(*seat).mutable_hold() = hold;
    return OkStatus();
  }
  // It was due with nothing new to save.
  if (std::exchange(save_due_, false)) cut_seconds_ = clock_->NowSeconds();
  const bool trained = IsTrained();
  if ((trained || !is_async()) && now_.progress().epoch() > 0 &&
      now_.progress().rows_trained() == 0) {
    return Mistake("every row of data.train is bad; see ", RejectedPath(config_.job_dir));
  }
  if (tables_full_ && !trained && stop_signal_ == 0)
    return Error(StatusCode::kResourceExhausted, FullTablesAdvice());
  if (tables_full_) Warn(FullTablesAdvice());
  finished_ = trained && !HasEvaluation() && stop_signal_ == 0;
  if (finished_) NoteLastLoss();
  if (finished_ || stop_signal_ != 0) {
    End(OkStatus());
  } else if (trained || IsEvaluationDue()) {
    return StartEvaluating();
  } else if (HasAllSteps()) {
    return BeginPartition();
  } else if (roster_.CanChange(pb::PSERVER)) {
    live_view_.reset();
    Gather();
  } else if (roster_.CanChange(pb::TRAINER)) {
    Gather();
  } else {
    // With partitions it comes twice: what needs no survey is found before one.
    OARLOCK_TRY(step() == FirstStep() ? CheckPartition() : OkStatus());
    IsSurveyDue() ? StartSurveying(/*is_whole=*/false) : StartTraining();
  }
  return OkStatus();
}

Status Master::StartCutting() {
  // Or else the parts would make a folder that is gone anew.
  if (Status owned = saver_.store().CheckOwned(); absl::IsDataLoss(owned)) return owned;
  phase_ = Phase::kCutting;
  save_due_ = false;
  cut_seconds_ = clock_->NowSeconds();
  int64_t rows = 0;
  int64_t changed_rows = 0;
  bool can_increment = roster_.IsElastic();
  for (const Seat* seat : roster_.Active(pb::PSERVER)) {
    rows += seat->measured.table_rows();
    changed_rows += seat->measured.changed_rows();
    can_increment &= seat->measured.changed_rows() >= 0;
  }
  pb::SaveTask save;
  save.set_step(step());
  save.set_background(roster_.IsElastic());
  save.set_layer(can_increment ? saver_.NextLayer(rows, changed_rows) : 0);

  const int64_t epochs_end =
      FirstStep() +
      EpochSteps(config_.job.train(), dealers_.at(pb::TRAIN).rows()) * config_.job.train().epochs();
  if (step() >= epochs_end) NotePartitionEnd(now_);
  OARLOCK_TRY(ids_.Save(saver_.store().PartName(term_.view(), step(), "ids"), now_));
  ledger_.Store(now_);
  now_.set_rejected_log_bytes(rejects_.bytes());
  saver_.Begin(now_, save.layer());
  for (Seat* seat : roster_.Active()) {
    // All trainers hold the same dense state, unless the pservers hold it.
    const bool is_trainer = seat->role == pb::TRAINER;
    if (is_trainer && (seat->rank > 0 || is_async())) continue;
    save.set_part(saver_.store().PartName(
        term_.view(), step(),
        is_trainer ? "dense" : Cat(save.layer() > 0 ? "changes" : "tables", seat->rank)));
    pb::Task& task = Give(*seat);
    *task.mutable_save() = save;
    saver_.Await(task.id(), seat);
  }
  return OkStatus();
}

Status Master::AcceptPart(int64_t task, const pb::Part& part) {
  if (!saver_.Accept(task, part)) return OkStatus();
  WarnUnlessOk(metrics_log_.Sync());
  Status status = rejects_.Sync();
  if (status.ok()) status = saver_.Commit(config_.job.checkpoint().keep(), handover_name_);
  if (!status.ok()) {
    saver_.Abandon();
    return status;
  }
  ++summary_.checkpoints;
  LogInfo("checkpoint at step ", saver_.committed().progress().step());
  return OkStatus();
}

void Master::StartTraining() {
  phase_ = Phase::kTraining;
  pause_ = false;
  // An async job that was given more steps before may have trained batches beyond its present end.
  until_step_ = is_async() ? INT64_MAX : TotalSteps();
  until_step_ = std::min(until_step_, NextEvaluation(now_, dealers_.at(pb::TRAIN).rows()));
  if (const int64_t every = config_.job.checkpoint().every_steps(); every > 0)
    until_step_ = std::min(until_step_, step() + every - step() % every);
  now_.mutable_verdicts()->clear_last_is_best();
  if (is_async()) ledger_.StartRound(TotalSteps());
  for (Seat* seat : roster_.Active(pb::TRAINER))
    Give(*seat).mutable_train()->set_until_step(until_step_);
  IndexAhead();
}

int64_t Master::TotalSteps() const {
  const auto dealer = dealers_.find(pb::TRAIN);
  return dealer == dealers_.end()
             ? 0
             : oarlock::TotalSteps(config_.job.train(), dealer->second.rows(), FirstStep());
}

}  // namespace oarlock
