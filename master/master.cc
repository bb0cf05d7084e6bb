#include "master/master.h"

#include <csignal>

#include "base/log.h"
#include "checkpoint/ids.h"
#include "master/job_status.h"
#include "master/next_phase.h"
#include "master/sizes_file.h"

namespace oarlock {
namespace {

// A trainer counts anew in each view.
void CountLabels(const pb::Report& before, const pb::Report& now, pb::Manifest& live) {
  const bool goes_on =
      now.positives() >= before.positives() && now.negatives() >= before.negatives();
  live.set_positives_seen(live.positives_seen() + now.positives() -
                          (goes_on ? before.positives() : 0));
  live.set_negatives_seen(live.negatives_seen() + now.negatives() -
                          (goes_on ? before.negatives() : 0));
}

}  // namespace

StatusOr<std::unique_ptr<Master>> Master::Start(MasterConfig config, Storage* storage,
                                                Clock* clock) {
  OARLOCK_ASSIGN(BadRowLimit limit, BadRowLimit::Parse(config.job.data().max_bad_rows()));
  const Sizes sizes = RecordedSizes(*storage, config.job_dir, config.sizes);
  std::unique_ptr<Master> master(new Master(std::move(config), storage, clock));
  const MasterConfig& own = master->config_;
  MasterFolder& folder = master->folder_;
  OARLOCK_ASSIGN(const int64_t generation, folder.store().Claim());
  master->run_ =
      std::make_unique<JobRun>(&own, &folder, clock, generation, sizes, std::move(limit));
  JobRun& run = *master->run_;
  master->ticked_seconds_ = clock->NowSeconds();
  master->membership_ = std::make_unique<Membership>(&run);
  master->failures_ = std::make_unique<TaskFailures>(&run);

  for (const std::string& text : own.warnings) run.reports.Warn(text);
  OARLOCK_ASSIGN(OpenedJob opened, folder.OpenJob(own.job, /*damaged_parts=*/{}));
  run.Open(std::move(opened));
  OARLOCK_ASSIGN(const auto losses, folder.OpenIds(run.state.baseline(), own.parent));
  for (const std::string& text : losses) run.reports.Warn(text);
  OARLOCK_TRY(storage->Remove(SummaryPath(own.job_dir)));
  LogInfo("generation ", generation, " starts at step ", run.state.step(), ", for ",
          Count(sizes.trainers, "trainer"), " and ", Count(sizes.pservers, "pserver"));
  return master;
}

void Master::Advance() {
  JobRun& run = *run_;
  for (bool is_measured = false; run.ending.stage < Ending::Stage::kClosing;) {
    if (std::exchange(run.is_phase_void, false)) {
      std::visit([&](auto& phase) { phase.Cancel(run); }, phase_);
      phase_.emplace<phase::Waiting>();
      is_measured = false;
    }
    if (run.roster.AnyTask() || run.chores.any_awaited()) break;
    if (Current<phase::Waiting>() != nullptr) {
      if (!StartNextPhase(std::exchange(is_measured, false))) break;
      continue;
    }
    is_measured = Current<phase::Measuring>() != nullptr;
    run.EndUnlessOk(std::visit([&](auto& phase) { return phase.Finish(run); }, phase_));
    phase_.emplace<phase::Waiting>();
  }
  if (Current<phase::Waiting>() == nullptr) return;
  const bool awaits_a_save = run.recovery.is_in_view() || run.ending.has_begun();
  run.reports.OnPhase(awaits_a_save ? phase::Cutting::kName : phase::Waiting::kName);
}

template <typename Kind, typename... Arguments>
void Master::Enter(Arguments... arguments) {
  run_->reports.OnPhase(Kind::kName);
  run_->EndUnlessOk(phase_.emplace<Kind>(arguments...).Start(*run_));
}

bool Master::StartNextPhase(bool is_measured) {
  JobRun& run = *run_;
  Situation situation = SituationOf(run);
  situation.is_measured = is_measured;
  const StatusOr<Next> next = NextPhase(situation);
  if (!next.ok()) {
    run.End(next.status());
    return true;
  }
  // Full tables that do not end the job are worth a warning, once their step is saved.
  if (!situation.full_tables.ok() && situation.is_cut && !situation.is_saving)
    run.reports.Warn(Message(situation.full_tables));
  // clang-format off
  switch (*next) {
    case Next::kWait:               return false;
    case Next::kListing:            Enter<phase::Listing>(); break;
    case Next::kIndexing:           Enter<phase::Indexing>(pb::TRAIN); break;
    case Next::kStudying:           Enter<phase::Studying>(false); break;
    case Next::kTrial:              Enter<phase::Studying>(true); break;
    case Next::kPolling:            Enter<phase::Polling>(); break;
    case Next::kHandingOver:        Enter<phase::HandingOver>(); break;
    case Next::kLoading:            Enter<phase::Loading>(); break;
    case Next::kSurveying:          Enter<phase::Surveying>(); break;
    case Next::kTraining:           Enter<phase::Training>(); break;
    case Next::kMeasuring:          Enter<phase::Measuring>(); break;
    case Next::kCutting:            Enter<phase::Cutting>(); break;
    case Next::kIndexingEvaluation: Enter<phase::Indexing>(pb::EVAL); break;
    case Next::kEvaluating:         Enter<phase::Evaluating>(); break;
    case Next::kClosing:            Enter<phase::Closing>(); break;
    // clang-format on
    case Next::kChangePservers:
      run.recovery.LoseTables();
      [[fallthrough]];
    case Next::kChangeTrainers:
      run.Regroup();
      break;
    case Next::kFinish:
      run.ending.is_finished = true;
      run.reports.OnLastStep();
      [[fallthrough]];
    case Next::kStop:
      run.End(OkStatus());
  }
  return true;
}

void Master::CheckStorage(double awake_seconds) {
  JobRun& run = *run_;
  const pb::RecoveryConfig& limits = config_.job.recovery();
  const double limit = limits.step_seconds() + limits.grace_seconds();
  if (run.ending.stage == Ending::Stage::kEnded || run.chores.Age(awake_seconds) <= limit) return;
  run.End(OkStatus());
  run.ending.is_stuck = true;
  run.ending.error.Update(Error(StatusCode::kDeadlineExceeded, "an operation on the storage of ",
                                config_.job_dir, " or of its data has taken more than ", limit,
                                " s, the sum of recovery.step_seconds and recovery.grace_seconds"));
  run.Dismiss();
}

void Master::Tick() {
  JobRun& run = *run_;
  const double now = run.clock.NowSeconds();
  // Time in which the master itself stood still counts against nobody.
  constexpr double kLongestTickSeconds = 1;
  const double passed = now - std::exchange(ticked_seconds_, now);
  const double awake = std::min(passed, kLongestTickSeconds);
  CheckStorage(awake);
  if (run.ending.stage >= Ending::Stage::kClosing) return;
  // A master that was frozen may have been replaced. Any chore finds that out, even an empty one.
  if (run.chores.idle()) run.chores.Add([](MasterFolder&) { return OkStatus(); });
  run.EndUnlessOk(membership_->CheckMembers(/*stood_still_seconds=*/passed - awake));
  const pb::CheckpointConfig& every = config_.job.checkpoint();
  Requests& requests = run.requests;
  requests.timed_save |= every.has_every_seconds() && requests.timer_seconds && !run.saver.busy() &&
                         now - *requests.timer_seconds >= every.every_seconds();
  if (auto* training = Current<phase::Training>()) training->Tick(run);
  Advance();
}

void Master::FinishChore(const Chores::Sequel& sequel) {
  if (is_stuck()) return;
  if (const Status status = sequel(); !status.ok()) {
    // The checkpoint under way may count on what the chore was to write.
    run_->saver.Abandon();
    run_->End(status);
  }
  Advance();
}

void Master::End(const Status& error) {
  run_->End(error);
  Advance();
}

bool Master::Done() {
  constexpr double kFarewellSeconds = 2;
  const Ending& ending = run_->ending;
  return ending.stage == Ending::Stage::kEnded &&
         (!run_->roster.AnyTask() ||
          run_->clock.NowSeconds() - ending.ended_seconds > kFarewellSeconds);
}

StatusOr<int> Master::Outcome() const {
  OARLOCK_TRY(run_->ending.error);
  return run_->ending.is_finished ? 0 : 128 + run_->requests.stop_signal;
}

// Its members must then look for the new master.
Status Master::CheckNotFenced() const {
  return run_->ending.is_fenced ? absl::UnavailableError("another master has taken over")
                                : OkStatus();
}

StatusOr<Seat*> Master::Find(const pb::Caller& caller) {
  OARLOCK_TRY(CheckNotFenced());
  if (caller.generation() != run_->recovery.term().generation()) {
    return absl::NotFoundError("the caller joined another master");
  }
  return run_->roster.Find(caller, run_->clock.NowSeconds());
}

void Master::TakeReport(Seat& seat, const pb::Caller& caller, int64_t task,
                        const pb::Report& report, const pb::Notes& notes) {
  JobRun& run = *run_;
  const pb::Report before = std::exchange(seat.report, report);
  if (seat.role != pb::TRAINER || run.ending.stage >= Ending::Stage::kClosing) return;
  CountLabels(before, report, run.state.live());
  run.reports.OnReport(caller, report, notes, run.recovery.term());
  if (task >= run.roster.void_below() || run.outages.open())
    run.mode->NoteReached(report.progress().step());
  if (PhaseOf<phase::Training>(seat, task) == nullptr) return;
  run.reports.OnRecentLoss(report.recent_loss());
  run.EndUnlessOk(run.mode->NoteProgress(report.progress()));
}

StatusOr<pb::JoinReply> Master::Join(const pb::JoinRequest& request) {
  OARLOCK_TRY(CheckNotFenced());
  OARLOCK_ASSIGN(pb::JoinReply reply, membership_->Join(request));
  Advance();
  return reply;
}

StatusOr<pb::HeartbeatReply> Master::Heartbeat(const pb::HeartbeatRequest& request) {
  OARLOCK_ASSIGN(Seat * seat, Find(request.caller()));
  TakeReport(*seat, request.caller(), request.task(), request.report(), request.notes());
  seat->resident_bytes = request.resident_bytes();
  pb::HeartbeatReply reply;
  reply.set_void_below(run_->roster.void_below());
  const auto* training = Current<phase::Training>();
  if (training != nullptr && seat->task && training->WantsPause(*run_))
    reply.set_pause(seat->task->id());
  return reply;
}

StatusOr<pb::Task> Master::NextTask(const pb::Caller& request) {
  if (!run_->roster.IsDismissed(request)) {
    OARLOCK_ASSIGN(Seat * seat, Find(request));
    seat->unfetched_seconds.reset();
    if (run_->ending.stage != Ending::Stage::kEnded) return seat->task.value_or(pb::Task());
    seat->task.reset();
  }
  pb::Task exit;
  exit.mutable_exit();
  return exit;
}

StatusOr<pb::Empty> Master::FinishTask(const pb::TaskResult& request) {
  JobRun& run = *run_;
  if (run.roster.IsDismissed(request.caller())) return pb::Empty();
  OARLOCK_ASSIGN(Seat * seat, Find(request.caller()));
  const Status status = ToStatus(request.failure());
  if (request.written()) {
    if (!run.saver.Awaits(request.task())) return pb::Empty();
    status.ok() ? run.AcceptPart(request.task(), request.part()) : run.saver.Abandon();
    run.EndUnlessOk(status);
  } else {
    TakeReport(*seat, request.caller(), request.task(), request.report(), request.notes());
    if (!seat->task || seat->task->id() != request.task()) return pb::Empty();
    const pb::Task task = *std::move(seat->task);
    seat->task.reset();
    const auto accept = [&](auto& phase) { return phase.Accept(run, *seat, task, request); };
    status.ok() ? run.EndUnlessOk(std::visit(accept, phase_))
                : failures_->Handle(*seat, task, request.failure());
  }
  Advance();
  return pb::Empty();
}

StatusOr<pb::DealReply> Master::Deal(const pb::DealRequest& request) {
  OARLOCK_TRY(Find(request.caller()).status());
  return run_->data.Deal(request);
}

StatusOr<pb::Empty> Master::Reject(const pb::RejectRequest& request) {
  OARLOCK_ASSIGN(const Seat* seat, Find(request.caller()));
  if (request.has_step()) {
    if (request.view() != run_->recovery.term().view()) return VoidTask();
    run_->rejects.Defer(request.step(), seat->index, request.rows());
    return pb::Empty();
  }
  auto* evaluating = PhaseOf<phase::Evaluating>(*seat, request.task());
  if (evaluating == nullptr) return VoidTask();
  run_->EndUnlessOk(evaluating->Reject(*run_, *seat, request));
  if (run_->ending.has_begun()) return VoidTask();
  return pb::Empty();
}

StatusOr<pb::Empty> Master::KeepIds(const pb::IdsRequest& request) {
  OARLOCK_TRY(Find(request.caller()).status());
  if (!IsWellFormed(request.ids())) return Mistake("the lists of ids differ in length");
  run_->chores.Add([ids = request.ids()](MasterFolder& folder) {
    folder.ids().Add(ids);
    return OkStatus();
  });
  return pb::Empty();
}

StatusOr<pb::RendezvousReply> Master::Rendezvous(const pb::RendezvousRequest& request) {
  OARLOCK_TRY(Find(request.caller()).status());
  auto* loading = Current<phase::Loading>();
  if (loading == nullptr || request.term().view() != run_->recovery.term().view())
    return VoidTask();
  return loading->Meet(request);
}

StatusOr<pb::Batches> Master::Lease(const pb::LeaseRequest& request) {
  OARLOCK_ASSIGN(const Seat* seat, Find(request.caller()));
  const auto* training = PhaseOf<phase::Training>(*seat, request.task());
  return training != nullptr ? training->Lease(*run_, *seat) : VoidTask();
}

StatusOr<pb::CommitReply> Master::Commit(const pb::CommitRequest& request) {
  OARLOCK_ASSIGN(const Seat* seat, Find(request.caller()));
  const auto* training = PhaseOf<phase::Training>(*seat, request.task());
  return training != nullptr ? training->Commit(*run_, *seat, request) : VoidTask();
}

StatusOr<pb::Empty> Master::Scale(const pb::ScaleRequest& request) {
  OARLOCK_TRY(CheckNotFenced());
  OARLOCK_TRY(membership_->Scale(request));
  return pb::Empty();
}

StatusOr<pb::Empty> Master::Stop(const pb::StopRequest& request) {
  JobRun& run = *run_;
  if (request.signal() < 1 || request.signal() > 64) return Mistake("that is no signal");
  if (run.ending.has_begun() || run.requests.stop_signal != 0) return pb::Empty();
  if (request.signal() == SIGTERM && request.caller().role() == pb::TRAINER) {
    Seat* seat = Find(request.caller()).value_or(nullptr);
    // A process that has lost its place must not stop the job.
    if (seat == nullptr) return absl::AbortedError("the trainer is not in the job");
    if (membership_->Leave(*seat)) return pb::Empty();
  }
  LogInfo("stopping on signal ", request.signal());
  run.requests.stop_signal = request.signal();
  if (!run.recovery.has_tables() ||
      std::visit([](const auto& phase) { return phase.kHasNothingToSave; }, phase_))
    End(OkStatus());
  return pb::Empty();
}

StatusOr<pb::JobStatus> Master::GetStatus(const pb::Empty& /*request*/) {
  return StatusOf(*run_, /*is_loading=*/Current<phase::Loading>() != nullptr,
                  /*is_evaluating=*/Current<phase::Evaluating>() != nullptr);
}

}  // namespace oarlock
