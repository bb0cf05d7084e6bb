#include "master/master.h"

#include "base/log.h"
#include "master/resume.h"

namespace oarlock {

Master::Master(MasterConfig config, Storage* storage, Clock* clock, BadRowLimit limit)
    : config_(std::move(config)),
      storage_(storage),
      clock_(clock),
      store_(storage, CheckpointDir(config_.job_dir)),
      roster_(config_.trainers, config_.pservers, clock->NowSeconds()),
      rejects_(storage, config_.job_dir + "/rejected.tsv", std::move(limit)),
      ticked_seconds_(clock->NowSeconds()) {}

StatusOr<std::unique_ptr<Master>> Master::Start(MasterConfig config, Storage* storage,
                                                Clock* clock) {
  OARLOCK_ASSIGN(BadRowLimit limit, BadRowLimit::Parse(config.job.data().max_bad_rows()));
  std::unique_ptr<Master> master(new Master(std::move(config), storage, clock, std::move(limit)));
  OARLOCK_ASSIGN(const int64_t generation, master->store_.Claim());
  master->term_.set_generation(generation);
  OARLOCK_ASSIGN(std::optional<pb::Manifest> latest, master->store_.Latest());
  pb::Manifest& manifest = master->committed_;
  if (latest) {
    OARLOCK_TRY(CheckSameJob(latest->job(), master->config_.job));
    manifest = *std::move(latest);
  } else {
    *manifest.mutable_model() = master->config_.model;
    for (const std::string& path : master->config_.train_files)
      manifest.add_files()->set_path(path);
  }
  *manifest.mutable_job() = master->config_.job;
  master->next_ = manifest;
  master->rows_at_start_ = manifest.progress().rows_trained();
  OARLOCK_TRY(storage->Remove(SummaryPath(master->config_.job_dir)));
  LogInfo("generation ", generation, " starts at step ", manifest.progress().step());
  return master;
}

StatusOr<pb::JoinReply> Master::Join(const pb::JoinRequest& request) {
  if (request.protocol() != kProtocolVersion) {
    return Mistake("it speaks protocol ", kProtocolVersion, ", not ", request.protocol(),
                   "; run one release of oarlock in all roles");
  }
  if (!request.job_dir().empty() && request.job_dir() != config_.job_dir) {
    return Mistake("it now runs another job, ", config_.job_dir);
  }
  OARLOCK_ASSIGN(Seat * seat, roster_.SeatFor(request));
  const double now = clock_->NowSeconds();
  const bool replaces =
      seat->holder && seat->holder->caller().incarnation() != request.caller().incarnation();
  if (replaces) outages_.Fault(seat->role, seat->index, /*suspect=*/false, seat->heard_seconds);
  if (request.caller().generation() != 0 && term_.view() == 0) {
    // It has outlived a master.
    outages_.Fault(pb::MASTER, 0, /*suspect=*/false, seat->empty_seconds);
    outages_.Reached(request.step());
  }
  roster_.Admit(request, *seat, now);
  LogInfo(seat->name(), " joined: pid ", request.pid(), " ", request.address());
  if (replaces) Regroup(seat->name() + " was replaced");
  Advance();

  pb::JoinReply reply;
  *reply.mutable_caller() = request.caller();
  reply.mutable_caller()->set_index(seat->index);
  reply.mutable_caller()->set_generation(term_.generation());
  reply.set_job_dir(config_.job_dir);
  *reply.mutable_recovery() = config_.job.recovery();
  return reply;
}

StatusOr<Seat*> Master::Find(const pb::Caller& caller) {
  if (caller.generation() != term_.generation()) {
    return absl::NotFoundError("the caller joined another master");
  }
  return roster_.Find(caller, clock_->NowSeconds());
}

void Master::Note(Seat& seat, int64_t task, const pb::Report& report) {
  seat.report = report;
  if (seat.role != pb::TRAINER) return;
  if (task >= void_below_ || outages_.open()) outages_.Reached(report.progress().step());
  const bool current = phase_ == Phase::kTraining && seat.task && seat.task->id() == task;
  if (current && report.progress().step() > next_.progress().step()) {
    *next_.mutable_progress() = report.progress();
    recent_loss_ = report.recent_loss();
  }
}

StatusOr<pb::HeartbeatReply> Master::Heartbeat(const pb::HeartbeatRequest& request) {
  OARLOCK_ASSIGN(Seat * seat, Find(request.caller()));
  Note(*seat, request.task(), request.report());
  pb::HeartbeatReply reply;
  reply.set_void_below(void_below_);
  if (pause_ && seat->task) reply.set_pause(seat->task->id());
  return reply;
}

StatusOr<pb::Task> Master::NextTask(const pb::Caller& caller) {
  OARLOCK_ASSIGN(Seat * seat, Find(caller));
  if (phase_ != Phase::kEnded) return seat->task.value_or(pb::Task());
  seat->task.reset();
  pb::Task exit;
  exit.mutable_exit();
  return exit;
}

StatusOr<pb::Empty> Master::FinishTask(const pb::TaskResult& result) {
  OARLOCK_ASSIGN(Seat * seat, Find(result.caller()));
  Note(*seat, result.task(), result.report());
  if (!seat->task || seat->task->id() != result.task()) return pb::Empty();
  const pb::Task task = *std::move(seat->task);
  seat->task.reset();
  const Status status = ToStatus(result.failure());
  if (status.ok()) {
    Accept(*seat, task, result);
  } else if (IsTransient(status)) {
    outages_.Fault(seat->role, seat->index, /*suspect=*/true, clock_->NowSeconds());
    Regroup(Cat(seat->name(), ": ", Message(status)));
  } else {
    End(status);
  }
  Advance();
  return pb::Empty();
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
  if (!seat->task || seat->task->id() != request.task() ||
      (phase_ != Phase::kTraining && phase_ != Phase::kEvaluating)) {
    return absl::AbortedError("the task is void");
  }
  if (request.sequence() <= seat->reject_sequence) return pb::Empty();
  seat->reject_sequence = request.sequence();
  const Status status = rejects_.Add(
      request.rows(), phase_ == Phase::kTraining ? *next_.mutable_files() : eval_files_);
  if (status.ok()) return pb::Empty();
  End(status);
  return absl::AbortedError("the job has ended");
}

StatusOr<pb::RendezvousReply> Master::Rendezvous(const pb::RendezvousRequest& request) {
  OARLOCK_TRY(Find(request.caller()).status());
  if (phase_ != Phase::kLoading || request.term().view() != term_.view()) {
    return absl::AbortedError("the task is void");
  }
  std::string& value = rendezvous_[request.key()];
  if (!request.value().empty()) value = request.value();
  pb::RendezvousReply reply;
  reply.set_value(value);
  return reply;
}

StatusOr<pb::Empty> Master::Stop(const pb::StopRequest& request) {
  if (request.signal() < 1 || request.signal() > 64) return Mistake("that is no signal");
  if (phase_ == Phase::kEnded || stop_signal_ != 0) return pb::Empty();
  LogInfo("stopping on signal ", request.signal());
  stop_signal_ = request.signal();
  if (phase_ == Phase::kTraining) {
    pause_ = true;
  } else if (phase_ != Phase::kSaving) {
    End(OkStatus());  // Nothing was trained since the last checkpoint.
  }
  return pb::Empty();
}

std::string Master::State() const {
  if (phase_ == Phase::kEnded) {
    if (!error_.ok()) return "failed";
    return finished_ ? "finished" : "stopped";
  }
  if (outages_.open()) return "recovering";
  return saved_seconds_ == 0 ? "starting" : "running";
}

StatusOr<pb::JobStatus> Master::GetStatus(const pb::Empty& /*request*/) {
  pb::JobStatus status;
  status.set_job_dir(config_.job_dir);
  status.set_state(State());
  *status.mutable_progress() = next_.progress();
  status.set_total_steps(TotalSteps());
  status.set_checkpoint_step(committed_.parts().empty() ? -1 : committed_.progress().step());
  status.set_recent_loss(recent_loss_);
  for (const Seat& seat : roster_.seats()) {
    if (!seat.holder || !seat.present) continue;
    pb::ProcessStatus& process = *status.add_processes();
    process.set_role(seat.role);
    process.set_index(seat.index);
    process.set_pid(seat.holder->pid());
    process.set_address(seat.holder->address());
    process.set_holds_tables(seat.role == pb::PSERVER);
    process.set_rows(seat.report.table_rows());
    process.set_bytes(seat.report.table_bytes());
  }
  return status;
}

void Master::Tick() {
  if (phase_ == Phase::kEnded) return;
  const double now = clock_->NowSeconds();
  if (const Status status = CheckMembers(now); !status.ok()) End(status);
  const pb::CheckpointConfig& every = config_.job.checkpoint();
  if (phase_ == Phase::kTraining && every.has_every_seconds() &&
      now - saved_seconds_ >= every.every_seconds()) {
    pause_ = true;
  }
  Advance();
}

Status Master::CheckMembers(double now_seconds) {
  constexpr double kLongestTickSeconds = 1;
  const pb::RecoveryConfig& limits = config_.job.recovery();
  // Time in which the master itself stood still counts against nobody.
  const double stood_still = std::max(
      now_seconds - std::exchange(ticked_seconds_, now_seconds) - kLongestTickSeconds, 0.0);
  for (Seat& seat : roster_.seats()) {
    seat.heard_seconds = std::min(seat.heard_seconds + stood_still, now_seconds);
    seat.empty_seconds += stood_still;
    if (seat.present && now_seconds - seat.heard_seconds > limits.silence_seconds()) {
      seat.present = false;
      seat.empty_seconds = now_seconds;
      outages_.Fault(seat.role, seat.index, /*suspect=*/false, seat.heard_seconds);
      Regroup(Cat(seat.name(), " was silent for ", limits.silence_seconds(), " s"));
    }
    if (!seat.present && now_seconds - seat.empty_seconds > limits.grace_seconds()) {
      return Error(StatusCode::kUnavailable, seat.name(),
                   seat.holder ? " fell silent, and was not replaced" : " did not join", " within ",
                   limits.grace_seconds(), " s, the limit of recovery.grace_seconds");
    }
  }
  return OkStatus();
}

void Master::Regroup(const std::string& cause) {
  if (phase_ == Phase::kEnded) return;
  LogWarning(cause, "; going back to step ", committed_.progress().step());
  phase_ = Phase::kGathering;
  void_below_ = tasks_given_ + 1;
  for (Seat& seat : roster_.seats()) seat.task.reset();
  if (stop_signal_ != 0) {
    End(OkStatus());
  } else if (outages_.Hopeless()) {
    End(Error(StatusCode::kUnavailable, "the job keeps failing without getting further; last, ",
              cause));
  }
}

void Master::End(const Status& error) {
  if (phase_ == Phase::kEnded) return;
  phase_ = Phase::kEnded;
  ended_seconds_ = clock_->NowSeconds();
  error_ = error;
  void_below_ = tasks_given_ + 1;
  for (Seat& seat : roster_.seats()) {
    seat.task.reset();
    if (seat.present) Give(seat).mutable_exit();
  }
  // A fenced master leaves the folder to its successor.
  const Status own = store_.CheckNotFenced();
  error_.Update(own);
  if (own.ok())
    error_.Update(storage_->Replace(SummaryPath(config_.job_dir), Summarize().ToJson()));
  LogInfo("the job has ", State(), error_.ok() ? "" : ": ", Message(error_));
}

Summary Master::Summarize() {
  Summary summary{.state = State(),
                  .error = error_,
                  .checkpoint = committed_,
                  .eval = eval_,
                  .eval_rows_rejected = RowsRejected(eval_files_)};
  *summary.checkpoint.mutable_files() = next_.files();  // As rejected.tsv has them.
  if (indexing_seconds_ && trained_seconds_ > *indexing_seconds_) {
    const int64_t rows = committed_.progress().rows_trained() - rows_at_start_;
    summary.samples_per_second =
        static_cast<double>(rows) / (trained_seconds_ - *indexing_seconds_);
  }
  if (const int64_t lost = outages_.reached() - committed_.progress().step(); lost > 0) {
    summary.warnings.push_back(
        Cat("not saved, and to be replayed by the next run: ", Count(lost, "step")));
  }
  const auto any_trainer = [&](bool (pb::Report::*saw)() const) {
    return std::ranges::any_of(roster_.trainers(),
                               [&](const Seat& seat) { return (seat.report.*saw)(); });
  };
  const bool positive = any_trainer(&pb::Report::saw_positive);
  if (positive != any_trainer(&pb::Report::saw_negative)) {
    summary.warnings.push_back(Cat("every row of this run had label ", positive ? 1 : 0,
                                   "; check data.label and data.positive"));
  }
  for (const std::string& warning : summary.warnings) LogWarning(warning);
  return summary;
}

bool Master::Done() const {
  constexpr double kFarewellSeconds = 2;
  return phase_ == Phase::kEnded &&
         (!roster_.AnyTask() || clock_->NowSeconds() - ended_seconds_ > kFarewellSeconds);
}

StatusOr<int> Master::Outcome() const {
  OARLOCK_TRY(error_);
  return finished_ ? 0 : 128 + stop_signal_;
}

}  // namespace oarlock
