#include <csignal>

#include "base/log.h"
#include "master/master.h"
#include "master/sizes_file.h"
#include "proto/features.h"

namespace oarlock {

Status Master::CheckJoin(const pb::JoinRequest& request) const {
  constexpr std::string_view kAdvice = "; run one release of oarlock in all roles";
  if (request.protocol() != kProtocolVersion) {
    return Mistake("it speaks protocol ", kProtocolVersion, ", not ", request.protocol(), kAdvice);
  }
  if (!request.job_dir().empty() && request.job_dir() != config_.job_dir) {
    return Mistake("it now runs another job, ", config_.job_dir);
  }
  if (request.recipe_version() < JobVersion(config_.job)) {
    return Mistake("the job has settings that this member's release lacks", kAdvice);
  }
  if (request.elastic()) return OkStatus();
  const auto& parts = saver_.committed().parts();
  if (is_async() || config_.job.train().exact() ||
      std::ranges::any_of(parts, [](const pb::Part& part) { return part.layer() > 0; })) {
    return Mistake("the job uses what this member's release lacks", kAdvice);
  }
  return saver_.busy() ? absl::UnavailableError("a checkpoint is being written") : OkStatus();
}

StatusOr<pb::JoinReply> Master::Join(const pb::JoinRequest& request) {
  OARLOCK_TRY(CheckOwnsJob());
  OARLOCK_TRY(CheckJoin(request));
  OARLOCK_ASSIGN(Seat * seat, roster_.SeatFor(request));
  pb::JoinReply reply;
  *reply.mutable_caller() = request.caller();
  reply.mutable_caller()->set_generation(term_.generation());
  reply.set_job_dir(config_.job_dir);
  *reply.mutable_recovery() = config_.job.recovery();
  if (seat == nullptr) return reply;
  reply.mutable_caller()->set_index(seat->index);

  const bool replaces = seat->active && seat->holder &&
                        seat->holder->caller().incarnation() != request.caller().incarnation();
  if (request.caller().generation() != 0 && term_.view() == 0) {
    // It has outlived a master.
    outages_.Fault(pb::MASTER, 0, /*suspect=*/false, seat->empty_seconds);
    if (!is_async()) outages_.Reached(request.step());
  }
  const double last_heard_seconds = seat->heard_seconds;
  const Sizes sizes = roster_.sizes();
  roster_.Admit(request, *seat, clock_->NowSeconds());
  if (roster_.sizes() != sizes) EndUnlessOk(RecordSizes(roster_.sizes()));
  LogInfo(seat->name(), " joined: pid ", request.pid(), " ", request.address());
  if (replaces) {
    outages_.Fault(seat->role, seat->index, /*suspect=*/false, last_heard_seconds);
    Lose(*seat, /*with_its_state=*/true, seat->name() + " was replaced");
  }
  Advance();
  return reply;
}

Status Master::RecordSizes(const Sizes& sizes) {
  return is_ending() ? OkStatus() : WriteSizes(*storage_, config_.job_dir, config_.sizes, sizes);
}

StatusOr<pb::Empty> Master::Scale(const pb::ScaleRequest& request) {
  OARLOCK_TRY(CheckOwnsJob());
  if (is_ending() || stop_signal_ != 0) return Mistake("the job is ending");
  if (!roster_.IsElastic()) return Mistake("some members are of a release that cannot scale");
  Sizes sizes = roster_.sizes();
  if (request.has_trainers()) sizes = {request.trainers(), sizes.pservers};
  if (request.has_pservers()) sizes.pservers = request.pservers();
  OARLOCK_TRY(CheckSizes(sizes, config_.job.train()));
  OARLOCK_TRY(RecordSizes(sizes));
  LogInfo("scaling to ", Count(sizes.trainers, "trainer"), " and ",
          Count(sizes.pservers, "pserver"));
  roster_.Resize(sizes, clock_->NowSeconds());
  return pb::Empty();
}

StatusOr<pb::Empty> Master::Stop(const pb::StopRequest& request) {
  if (request.signal() < 1 || request.signal() > 64) return Mistake("that is no signal");
  if (is_ending() || stop_signal_ != 0) return pb::Empty();
  if (request.signal() == SIGTERM && request.caller().role() == pb::TRAINER &&
      roster_.IsElastic()) {
    Seat* seat = Find(request.caller()).value_or(nullptr);
    // A process that has lost its place must not stop the job.
    if (seat == nullptr) return absl::AbortedError("the trainer is not in the job");
    if (!seat->wanted || roster_.Release(*seat)) {
      LogInfo(seat->name(), " leaves");
      EndUnlessOk(RecordSizes(roster_.sizes()));
      return pb::Empty();
    }
  }
  LogInfo("stopping on signal ", request.signal());
  stop_signal_ = request.signal();
  pause_ = true;
  if (!live_view_ || phase_ == Phase::kEvaluating || phase_ == Phase::kSurveying ||
      phase_ == Phase::kIndexing)
    End(OkStatus());
  return pb::Empty();
}

Status Master::CheckMembers(double now_seconds) {
  constexpr double kLongestTickSeconds = 1;
  const pb::RecoveryConfig& limits = config_.job.recovery();
  // Time in which the master itself stood still counts against nobody.
  const double stood_still = std::max(
      now_seconds - std::exchange(ticked_seconds_, now_seconds) - kLongestTickSeconds, 0.0);
  for (Seat* seat : roster_.All()) {
    seat->heard_seconds = std::min(seat->heard_seconds + stood_still, now_seconds);
    seat->empty_seconds += stood_still;
    if (seat->present && now_seconds - seat->heard_seconds > limits.silence_seconds()) {
      seat->present = false;
      seat->empty_seconds = now_seconds;
      if (!seat->active) continue;
      outages_.Fault(seat->role, seat->index, /*suspect=*/false, seat->heard_seconds);
      Lose(*seat, /*with_its_state=*/false,
           Cat(seat->name(), " was silent for ", limits.silence_seconds(), " s"));
    }
    if (seat->unfetched_seconds) *seat->unfetched_seconds += stood_still;
    if (seat->task && seat->heard_seconds - seat->unfetched_seconds.value_or(now_seconds) >
                          limits.step_seconds()) {
      return Error(StatusCode::kDeadlineExceeded, seat->name(),
                   " is alive, but has been stuck in its last task for ", limits.step_seconds(),
                   " s, the limit of recovery.step_seconds");
    }
    if (seat->present || seat->left_out || !(seat->wanted || seat->active)) continue;
    if (seat->role == pb::PSERVER && !seat->wanted && roster_.CanChange(pb::PSERVER)) {
      // It was to go anyway, and the last checkpoint has its rows.
      live_view_.reset();
      roster_.Change(pb::PSERVER);
      continue;
    }
    // A trainer is not waited for if that would change nothing, or only delay a stop.
    const bool dispensable = seat->role == pb::TRAINER && seat->active &&
                             (!seat->wanted || (live_view_ && (is_async() || stop_signal_ != 0)));
    const bool overdue = now_seconds - seat->empty_seconds > limits.grace_seconds();
    if (!overdue && !dispensable) continue;
    const Status status = GiveUpOn(*seat);
    OARLOCK_TRY(overdue ? status : OkStatus());
  }
  return OkStatus();
}

Status Master::GiveUpOn(Seat& seat) {
  const std::string what =
      Cat(seat.name(), seat.holder ? " fell silent, and was not replaced" : " did not join");
  const auto first_other = [&](bool Seat::* flag) -> Seat* {
    for (Seat* other : roster_.All()) {
      if (other != &seat && other->role == seat.role && other->*flag && !other->left_out)
        return other;
    }
    return nullptr;
  };
  if (seat.role == pb::TRAINER && seat.wanted && first_other(&Seat::wanted) == nullptr) {
    // One that was to go stays in its stead.
    if (Seat* other = first_other(&Seat::present)) other->wanted = true;
  }
  if (seat.role == pb::TRAINER && roster_.IsElastic() && first_other(&Seat::wanted) != nullptr) {
    seat.left_out = true;
    seat.active = false;
    if (seat.wanted) Warn(what + ", so it is left out until it comes");
    return OkStatus();
  }
  if (seat.role == pb::PSERVER && !seat.active) {
    const Roster::Seats active = roster_.Active(pb::PSERVER);
    pb::ScaleRequest back;
    back.set_pservers(active[0]->index == kMastersPserver ? 0 : static_cast<int>(active.size()));
    Warn(what + ", so the pservers stay as they are");
    Scale(back).IgnoreError();
    return OkStatus();
  }
  return Error(StatusCode::kUnavailable, what, " within ", config_.job.recovery().grace_seconds(),
               " s, the limit of recovery.grace_seconds");
}

void Master::Lose(Seat& seat, bool with_its_state, const std::string& cause) {
  if (saver_.Awaits(&seat)) saver_.Abandon();
  if (seat.role == pb::PSERVER && (with_its_state || stop_signal_ != 0)) live_view_.reset();
  Regroup(seat, cause);
}

void Master::Regroup(const Seat& blamed, const std::string& cause) {
  if (is_ending()) return;
  LogWarning(cause, "; regrouping");
  Gather();
  if (stop_signal_ != 0 && !live_view_) {
    End(OkStatus());
  } else if (outages_.Hopeless(blamed.role, blamed.index)) {
    End(Error(StatusCode::kUnavailable, "the job keeps failing without getting further; last, ",
              cause));
  }
}

void Master::Gather() {
  // A member that is called off may never make its cut.
  if (phase_ == Phase::kCutting) saver_.Abandon();
  phase_ = Phase::kGathering;
  void_below_ = tasks_given_ + 1;
  for (Seat* seat : roster_.All()) seat->task.reset();
}

}  // namespace oarlock
