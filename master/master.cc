#include "master/master.h"

#include "base/log.h"
#include "checkpoint/ids.h"
#include "data/formats/spool.h"
#include "master/sizes_file.h"
#include "metrics/coverage.h"

namespace oarlock {
namespace {

Status Void() { return absl::AbortedError("the task is void"); }

}  // namespace

Master::Master(MasterConfig config, const Sizes& sizes, Storage* storage, Clock* clock,
               BadRowLimit limit)
    : config_(std::move(config)),
      storage_(storage),
      clock_(clock),
      saver_(storage, config_.job_dir),
      roster_(sizes, clock->NowSeconds()),
      rejects_(storage, RejectedPath(config_.job_dir), std::move(limit)),
      ids_(storage, CheckpointDir(config_.job_dir)),
      metrics_log_(storage, clock, config_.job_dir),
      timeline_(clock->NowSeconds()),
      ticked_seconds_(clock->NowSeconds()) {}

StatusOr<std::unique_ptr<Master>> Master::Start(MasterConfig config, Storage* storage,
                                                Clock* clock) {
  OARLOCK_ASSIGN(BadRowLimit limit, BadRowLimit::Parse(config.job.data().max_bad_rows()));
  const Sizes sizes = RecordedSizes(*storage, config.job_dir, config.sizes);
  std::unique_ptr<Master> master(
      new Master(std::move(config), sizes, storage, clock, std::move(limit)));
  OARLOCK_ASSIGN(const int64_t generation, master->saver_.store().Claim());
  master->term_.set_generation(generation);
  for (const std::string& text : master->config_.warnings) master->Warn(text);
  OARLOCK_TRY(master->OpenCheckpoint());
  OARLOCK_TRY(master->OpenIds());
  master->now_ = master->saver_.committed();
  OARLOCK_TRY(storage->Remove(SummaryPath(master->config_.job_dir)));
  LogInfo("generation ", generation, " starts at step ", master->step(), ", for ",
          Count(sizes.trainers, "trainer"), " and ", Count(sizes.pservers, "pserver"));
  return master;
}

// A master that was frozen may have been replaced. Its members must then look for the new one.
Status Master::CheckOwnsJob() {
  constexpr double kTrustSeconds = 0.5;
  if (phase_ != Phase::kEnded && clock_->NowSeconds() - owned_seconds_ > kTrustSeconds) {
    const Status owned = saver_.store().CheckOwned();
    if (absl::IsPermissionDenied(owned) || absl::IsDataLoss(owned)) {
      saver_.Abandon();
      End(OkStatus());
    }
    owned_seconds_ = clock_->NowSeconds();  // Or else a slow store would be asked at every call.
  }
  return fenced_ ? absl::UnavailableError("another master has taken over") : OkStatus();
}

StatusOr<Seat*> Master::Find(const pb::Caller& caller) {
  OARLOCK_TRY(CheckOwnsJob());
  if (caller.generation() != term_.generation()) {
    return absl::NotFoundError("the caller joined another master");
  }
  return roster_.Find(caller, clock_->NowSeconds());
}

StatusOr<Seat*> Master::FindTraining(const pb::Caller& caller, int64_t task) {
  OARLOCK_ASSIGN(Seat * seat, Find(caller));
  if (phase_ != Phase::kTraining || !is_async() || !seat->task || seat->task->id() != task)
    return Void();
  return seat;
}

void Master::Note(Seat& seat, int64_t task, const pb::Report& report) {
  const pb::Report before = std::exchange(seat.report, report);
  if (seat.role != pb::TRAINER) return;
  summary_.Note(report);
  // A trainer counts anew in each view.
  const bool goes_on =
      report.positives() >= before.positives() && report.negatives() >= before.negatives();
  now_.set_positives_seen(now_.positives_seen() + report.positives() -
                          (goes_on ? before.positives() : 0));
  now_.set_negatives_seen(now_.negatives_seen() + report.negatives() -
                          (goes_on ? before.negatives() : 0));
  const bool current = phase_ == Phase::kTraining && seat.task && seat.task->id() == task;
  if (current) recent_loss_ = report.recent_loss();
  if (is_async()) return;
  if (task >= void_below_ || outages_.open()) outages_.Reached(report.progress().step());
  if (!current || report.progress().step() <= step()) return;
  *now_.mutable_progress() = report.progress();
  // Another trainer may still be in the last of those steps, which could then be done again.
  EndUnlessOk(rejects_.Settle(step() - 1, *now_.mutable_files()));
}

StatusOr<pb::HeartbeatReply> Master::Heartbeat(const pb::HeartbeatRequest& request) {
  OARLOCK_ASSIGN(Seat * seat, Find(request.caller()));
  Note(*seat, request.task(), request.report());
  TakeNotes(request.caller(), request.report(), request.notes());
  seat->resident_bytes = request.resident_bytes();
  pb::HeartbeatReply reply;
  reply.set_void_below(void_below_);
  if (pause_ && seat->task) reply.set_pause(seat->task->id());
  return reply;
}

StatusOr<pb::Task> Master::NextTask(const pb::Caller& request) {
  if (!roster_.IsDismissed(request)) {
    OARLOCK_ASSIGN(Seat * seat, Find(request));
    seat->unfetched_seconds.reset();
    if (phase_ != Phase::kEnded) return seat->task.value_or(pb::Task());
    seat->task.reset();
  }
  pb::Task exit;
  exit.mutable_exit();
  return exit;
}

StatusOr<pb::Empty> Master::FinishTask(const pb::TaskResult& request) {
  if (roster_.IsDismissed(request.caller())) return pb::Empty();
  OARLOCK_ASSIGN(Seat * seat, Find(request.caller()));
  const Status status = ToStatus(request.failure());
  if (request.written()) {
    if (phase_ == Phase::kEnded || !saver_.Awaits(request.task())) return pb::Empty();
    if (!status.ok()) saver_.Abandon();
    EndUnlessOk(status.ok() ? AcceptPart(request.task(), request.part()) : status);
  } else {
    Note(*seat, request.task(), request.report());
    TakeNotes(request.caller(), request.report(), request.notes());
    if (!seat->task || seat->task->id() != request.task()) return pb::Empty();
    const pb::Task task = *std::move(seat->task);
    seat->task.reset();
    status.ok() ? Accept(*seat, task, request) : Fail(*seat, task, request.failure());
  }
  Advance();
  return pb::Empty();
}

void Master::Fail(Seat& seat, const pb::Task& task, const pb::Failure& failure) {
  const Status status = ToStatus(failure);
  if (saver_.MarkDamaged(failure.damaged_part())) {
    live_view_.reset();

    const Status opened = OpenCheckpoint();
    if (!opened.ok()) {
      End(Annotate(opened, Message(status)));
      return;
    }
    Warn(Cat(Message(status), "; going back to the checkpoint at step ",
             saver_.committed().progress().step()));
    if (!now_.data_partitions().empty()) {
      // It may be of an earlier one.
      dealers_.clear();
      has_looked_ahead_ = false;
      TakeCommitted();
    }
    Gather();
  } else if (task.load().has_parent() && (absl::IsDataLoss(status) || absl::IsNotFound(status))) {
    EndUnlessOk(FollowParent(status));
  } else if (IsTransient(status) || (handover_ && failure.damaged_part() == handover_->name())) {
    if (seat.role == pb::PSERVER || (task.has_load() && !IsTransient(status))) live_view_.reset();
    outages_.Fault(seat.role, seat.index, /*suspect=*/true, clock_->NowSeconds());
    Regroup(seat, Cat(seat.name(), ": ", Message(status)));
  } else {
    End(status);
  }
}

StatusOr<pb::DealReply> Master::Deal(const pb::DealRequest& request) {
  constexpr size_t kPiecesPerDeal = 64;
  OARLOCK_TRY(Find(request.caller()).status());
  const auto dealer = dealers_.find(request.split());
  if (dealer == dealers_.end()) return absl::AbortedError("those files are not indexed");
  if (request.lane() < 0 || request.lane() >= config_.job.train().lanes() || request.epoch() < 0 ||
      request.from_row() < 0 || request.from_row() > dealer->second.rows()) {
    return Mistake("there is no such lane, epoch or row");
  }
  pb::DealReply reply;
  for (pb::Piece& piece :
       dealer->second.Deal(request.epoch(), request.lane(), request.from_row(), kPiecesPerDeal)) {
    *reply.add_pieces() = std::move(piece);
  }
  return reply;
}

StatusOr<pb::Empty> Master::Reject(const pb::RejectRequest& request) {
  OARLOCK_ASSIGN(Seat * seat, Find(request.caller()));
  if (request.has_step()) {
    if (request.view() != term_.view()) return Void();
    rejects_.Hold(request.step(), seat->index, request.rows());
    return pb::Empty();
  }
  if (!seat->task || seat->task->id() != request.task() ||
      (phase_ != Phase::kTraining && phase_ != Phase::kEvaluating)) {
    return Void();
  }
  if (request.sequence() <= seat->reject_sequence) return pb::Empty();
  seat->reject_sequence = request.sequence();
  EndUnlessOk(rejects_.Add(request.rows(),
                           phase_ == Phase::kTraining ? *now_.mutable_files() : eval_files_));
  if (is_ending()) return Void();
  return pb::Empty();
}

StatusOr<pb::Empty> Master::KeepIds(const pb::IdsRequest& request) {
  OARLOCK_TRY(Find(request.caller()).status());
  if (!IsWellFormed(request.ids())) return Mistake("the lists of ids differ in length");
  ids_.Add(request.ids());
  return pb::Empty();
}

StatusOr<pb::RendezvousReply> Master::Rendezvous(const pb::RendezvousRequest& request) {
  OARLOCK_TRY(Find(request.caller()).status());
  if (phase_ != Phase::kLoading || request.term().view() != term_.view()) return Void();
  std::string& value = rendezvous_[request.key()];
  if (!request.value().empty()) value = request.value();
  pb::RendezvousReply reply;
  reply.set_value(value);
  return reply;
}

StatusOr<pb::Batches> Master::Lease(const pb::LeaseRequest& request) {
  OARLOCK_ASSIGN(const Seat* seat, FindTraining(request.caller(), request.task()));
  if (pause_) return pb::Batches();
  return ledger_.Lease(seat->rank, static_cast<int>(roster_.Active(pb::TRAINER).size()));
}

StatusOr<pb::CommitReply> Master::Commit(const pb::CommitRequest& request) {
  OARLOCK_ASSIGN(const Seat* seat, FindTraining(request.caller(), request.task()));
  if (request.batch() < FirstStep() || request.batch() >= TotalSteps())
    return Mistake("there is no such batch");
  pb::CommitReply reply;
  bool is_new = false;
  if (const std::optional<int64_t> granted = ledger_.Commit(
          request, seat->rank, config_.job.train().max_staleness(), step() < until_step_, is_new)) {
    reply.set_step(*granted);
  }
  if (is_new) {
    pb::Progress& progress = *now_.mutable_progress();
    AdvancePosition(config_.job.train(), dealers_.at(pb::TRAIN).rows(), progress);
    if (const auto loss =
            AddToWindow(config_.job.train(), request.rows(), request.loss_sum(), progress))
      NoteLoss(step(), *loss);
    progress.set_rows_trained(progress.rows_trained() + request.rows());
    if (request.rows() > 0)
      progress.set_loss(request.loss_sum() / static_cast<double>(request.rows()));
    if (request.has_coverage()) FadeIn(request.coverage(), *progress.mutable_coverage());
    outages_.Reached(step());
    EndUnlessOk(rejects_.Add(request.rejected(), *now_.mutable_files()));
  }
  reply.set_last(pause_ || step() >= until_step_);
  return reply;
}

std::string Master::State() const {
  if (phase_ == Phase::kEnded) {
    if (!error_.ok()) return "failed";
    return finished_ ? "finished" : "stopped";
  }
  if (outages_.open()) return "recovering";
  return until_step_ == 0 && phase_ != Phase::kEvaluating ? "starting" : "running";
}

StatusOr<pb::JobStatus> Master::GetStatus(const pb::Empty& /*request*/) {
  const pb::Manifest& committed = saver_.committed();
  pb::JobStatus status;
  status.set_job_dir(config_.job_dir);
  status.set_state(State());
  *status.mutable_progress() = now_.progress();
  // Partitions that are to come are taken to be as long as this one.
  int64_t total = TotalSteps();
  if (total > 0) total += (total - FirstStep()) * std::ssize(pending_);
  const pb::TrainConfig& train = config_.job.train();
  status.set_total_steps(train.has_max_steps() ? std::min(total, train.max_steps()) : total);
  status.set_partition(CurrentPartition(now_).name());
  status.set_checkpoint_step(committed.parts().empty() ? -1 : committed.progress().step());
  status.set_recent_loss(recent_loss_);
  status.set_trainers(roster_.sizes().trainers);
  status.set_pservers(roster_.sizes().pservers);
  status.set_resizing(roster_.IsResizing() || phase_ == Phase::kLoading);
  status.mutable_warnings()->Assign(summary_.warnings.begin(), summary_.warnings.end());
  for (const Seat* seat : roster_.All()) {
    pb::ProcessStatus process;
    process.set_role(seat->role);
    process.set_index(seat->index);
    if (!is_ending() && (seat->wanted || seat->active)) *status.add_places() = process;
    if (!seat->holder || !seat->present) continue;
    process.set_pid(seat->holder->pid());
    process.set_address(seat->holder->address());
    process.set_holds_tables(seat->role == pb::PSERVER);
    process.set_rows(seat->report.table_rows());
    process.set_bytes(seat->report.table_bytes());
    process.set_resident_bytes(seat->resident_bytes);
    *status.add_processes() = std::move(process);
  }
  return status;
}

void Master::Tick() {
  if (!CheckOwnsJob().ok() || phase_ == Phase::kEnded) return;
  const double now = clock_->NowSeconds();
  EndUnlessOk(CheckMembers(now));
  const pb::CheckpointConfig& every = config_.job.checkpoint();
  save_due_ |= every.has_every_seconds() && cut_seconds_ && !saver_.busy() &&
               now - *cut_seconds_ >= every.every_seconds();
  pause_ |= phase_ == Phase::kTraining &&
            (save_due_ || roster_.CanChange(pb::TRAINER) || roster_.CanChange(pb::PSERVER));
  Advance();
}

void Master::EndUnlessOk(const Status& status) {
  if (!status.ok()) End(status);
}

void Master::End(const Status& error) {
  if (phase_ == Phase::kEnded) return;
  error_.Update(error);
  Gather();
  phase_ = saver_.busy() ? Phase::kEnding : Phase::kEnded;
  if (phase_ == Phase::kEnding) return;
  ended_seconds_ = clock_->NowSeconds();
  // A fenced master leaves the members and the folder to its successor.
  const Status own = saver_.store().CheckOwned();
  // Whatever else failed as the folder went, did so for that reason.
  if (absl::IsDataLoss(own)) error_ = own;
  error_.Update(own);
  fenced_ = absl::IsPermissionDenied(own);
  for (Seat* seat : roster_.All()) {
    if (seat->present && !fenced_) Give(*seat).mutable_exit();
  }
  if (own.ok()) {
    // A partition that was refused is not recorded as begun, so that its files can be corrected.
    if (step() == saver_.cut_step() && !absl::IsFailedPrecondition(error_))
      error_.Update(saver_.Amend(now_.verdicts()));
    WarnUnlessOk(finished_ ? EmptySpoolDir(*storage_, SpoolDir(config_.job_dir)) : OkStatus());
    error_.Update(storage_->Remove(SizesPath(config_.job_dir)));
    error_.Update(WriteResults());
  }
  LogInfo("the job has ", State(), error_.ok() ? "" : ": ", Message(error_));
}

bool Master::Done() {
  constexpr double kFarewellSeconds = 2;
  return phase_ == Phase::kEnded &&
         (!roster_.AnyTask() || clock_->NowSeconds() - ended_seconds_ > kFarewellSeconds);
}

StatusOr<int> Master::Outcome() const {
  OARLOCK_TRY(error_);
  return finished_ ? 0 : 128 + stop_signal_;
}

}  // namespace oarlock
