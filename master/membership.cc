#include "master/membership.h"

#include <algorithm>

#include "base/log.h"
#include "base/version.h"
#include "master/sizes_file.h"

namespace oarlock {

Status Membership::CheckJoin(const pb::JoinRequest& request) const {
  constexpr std::string_view kAdvice = "; run one release of oarlock in all roles";
  if (request.protocol() != kProtocolVersion)
    return Mistake("it speaks protocol ", kProtocolVersion, ", not ", request.protocol(), kAdvice);
  if (request.version() != kVersion)
    return Mistake("it is oarlock ", kVersion, ", not ", Escape(request.version()), kAdvice);
  if (!request.job_dir().empty() && request.job_dir() != run_.config.job_dir)
    return Mistake("it now runs another job, ", run_.config.job_dir);
  return OkStatus();
}

StatusOr<pb::JoinReply> Membership::Join(const pb::JoinRequest& request) {
  OARLOCK_TRY(CheckJoin(request));
  Roster& roster = run_.roster;
  OARLOCK_ASSIGN(Seat * seat, roster.SeatFor(request));
  pb::JoinReply reply;
  *reply.mutable_caller() = request.caller();
  reply.mutable_caller()->set_generation(run_.recovery.term().generation());
  reply.set_job_dir(run_.config.job_dir);
  *reply.mutable_recovery() = run_.state.job().recovery();
  if (seat == nullptr) return reply;
  reply.mutable_caller()->set_index(seat->index);

  const bool replaces = seat->active && seat->holder &&
                        seat->holder->caller().incarnation() != request.caller().incarnation();
  if (request.caller().generation() != 0 && run_.recovery.term().view() == 0) {
    // It has outlived a master.
    run_.outages.Fault(pb::MASTER, 0, /*suspect=*/false, seat->empty_seconds);
    run_.mode->NoteReached(request.step());
  }
  const double last_heard_seconds = seat->heard_seconds;
  const Sizes sizes = roster.sizes();
  roster.Admit(request, *seat, run_.clock.NowSeconds());
  if (roster.sizes() != sizes) RecordSizes();
  LogInfo(seat->name(), " joined: pid ", request.pid(), " ", request.address());
  if (replaces) {
    run_.outages.Fault(seat->role, seat->index, /*suspect=*/false, last_heard_seconds);
    Lose(*seat, /*with_its_state=*/true, seat->name() + " was replaced");
  }
  return reply;
}

// Without the record, only a master that is started again goes back to the first sizes.
void Membership::RecordSizes() {
  if (run_.ending.has_begun()) return;
  run_.reports.Attempt([&config = run_.config, sizes = run_.roster.sizes()](MasterFolder& folder) {
    return WriteSizes(folder.storage(), config.job_dir, config.sizes, sizes);
  });
}

Status Membership::Scale(const pb::ScaleRequest& request) {
  if (run_.ending.has_begun() || run_.requests.stop_signal != 0)
    return Mistake("the job is ending");
  Sizes sizes = run_.roster.sizes();
  if (request.has_trainers()) sizes = {request.trainers(), sizes.pservers};
  if (request.has_pservers()) sizes.pservers = request.pservers();
  OARLOCK_TRY(CheckSizes(sizes, run_.state.job().train()));
  LogInfo("scaling to ", Count(sizes.trainers, "trainer"), " and ",
          Count(sizes.pservers, "pserver"));
  run_.roster.Resize(sizes, run_.clock.NowSeconds());
  RecordSizes();
  return OkStatus();
}

bool Membership::Leave(Seat& trainer) {
  if (trainer.wanted && !run_.roster.Release(trainer)) return false;
  LogInfo(trainer.name(), " leaves");
  RecordSizes();
  return true;
}

Status Membership::CheckMembers(double stood_still_seconds) {
  const pb::RecoveryConfig& limits = run_.config.job.recovery();
  const double now = run_.clock.NowSeconds();
  for (Seat* seat : run_.roster.All()) {
    seat->heard_seconds = std::min(seat->heard_seconds + stood_still_seconds, now);
    seat->empty_seconds += stood_still_seconds;
    if (seat->present && now - seat->heard_seconds > limits.silence_seconds()) {
      seat->present = false;
      seat->empty_seconds = now;
      if (!seat->active) continue;
      run_.outages.Fault(seat->role, seat->index, /*suspect=*/false, seat->heard_seconds);
      Lose(*seat, /*with_its_state=*/false,
           Cat(seat->name(), " was silent for ", limits.silence_seconds(), " s"));
    }
    if (seat->unfetched_seconds) *seat->unfetched_seconds += stood_still_seconds;
    if (seat->task &&
        seat->heard_seconds - seat->unfetched_seconds.value_or(now) > limits.step_seconds()) {
      return Error(StatusCode::kDeadlineExceeded, seat->name(),
                   " is alive, but has been stuck in its last task for ", limits.step_seconds(),
                   " s, the limit of recovery.step_seconds");
    }
    if (seat->present || seat->left_out || !(seat->wanted || seat->active)) continue;
    OARLOCK_TRY(CheckEmptySeat(*seat, now));
  }
  return OkStatus();
}

Status Membership::CheckEmptySeat(Seat& seat, double now_seconds) {
  Recovery& recovery = run_.recovery;
  if (seat.role == pb::PSERVER && !seat.wanted && run_.roster.CanChange(pb::PSERVER)) {
    // It was to go anyway, and the last checkpoint has its rows.
    recovery.LoseTables();
    run_.roster.Change(pb::PSERVER);
    return OkStatus();
  }
  if (now_seconds - seat.empty_seconds > run_.config.job.recovery().grace_seconds())
    return GiveUpOn(seat);
  // A trainer is not waited for if that would change nothing, or only delay a stop.
  const bool is_needless = !seat.wanted || recovery.can_spare_a_trainer() ||
                           (recovery.has_tables() && run_.requests.stop_signal != 0);
  if (seat.role == pb::TRAINER && seat.active && is_needless) GiveUpOn(seat).IgnoreError();
  return OkStatus();
}

Status Membership::GiveUpOn(Seat& seat) {
  const std::string what =
      Cat(seat.name(), seat.holder ? " fell silent, and was not replaced" : " did not join");
  const auto first_other = [&](bool Seat::* flag) -> Seat* {
    for (Seat* other : run_.roster.All()) {
      if (other != &seat && other->role == seat.role && other->*flag && !other->left_out)
        return other;
    }
    return nullptr;
  };
  if (seat.role == pb::TRAINER && seat.wanted && first_other(&Seat::wanted) == nullptr) {
    // One that was to go stays in its stead.
    if (Seat* other = first_other(&Seat::present)) other->wanted = true;
  }
  if (seat.role == pb::TRAINER && first_other(&Seat::wanted) != nullptr) {
    seat.left_out = true;
    seat.active = false;
    if (seat.wanted) run_.reports.Warn(what + ", so it is left out until it comes");
    return OkStatus();
  }
  if (seat.role == pb::PSERVER && !seat.active) {
    const Roster::Seats active = run_.roster.Active(pb::PSERVER);
    pb::ScaleRequest back;
    back.set_pservers(active[0]->index == kMastersPserver ? 0 : static_cast<int>(active.size()));
    run_.reports.Warn(what + ", so the pservers stay as they are");
    Scale(back).IgnoreError();
    return OkStatus();
  }
  return Error(StatusCode::kUnavailable, what, " within ",
               run_.config.job.recovery().grace_seconds(),
               " s, the limit of recovery.grace_seconds");
}

void Membership::Lose(Seat& seat, bool with_its_state, const std::string& cause) {
  if (run_.saver.Awaits(&seat)) run_.saver.Abandon();
  if (seat.role == pb::PSERVER && (with_its_state || run_.requests.stop_signal != 0))
    run_.recovery.LoseTables();
  run_.RegroupAfterFault(seat, cause);
}

}  // namespace oarlock
