#include "master/task_failures.h"

#include "base/log.h"
#include "master/lineage.h"

namespace oarlock {

void TaskFailures::Handle(const Seat& seat, const pb::Task& task, const pb::Failure& failure) {
  const Status status = ToStatus(failure);
  Recovery& recovery = run_.recovery;
  const std::optional<pb::Part>& handover = recovery.handover();
  if (recovery.NoteDamage(run_.state.committed(), failure.damaged_part())) {
    OpenEarlierCheckpoint(status);
  } else if (task.load().has_parent() && (absl::IsDataLoss(status) || absl::IsNotFound(status))) {
    FollowParent(status);
  } else if (IsTransient(status) || (handover && failure.damaged_part() == handover->name())) {
    if (seat.role == pb::PSERVER || (task.has_load() && !IsTransient(status)))
      recovery.LoseTables();
    run_.outages.Fault(seat.role, seat.index, /*suspect=*/true, run_.clock.NowSeconds());
    run_.RegroupAfterFault(seat, Cat(seat.name(), ": ", Message(status)));
  } else {
    run_.End(status);
  }
}

void TaskFailures::OpenEarlierCheckpoint(const Status& damage) {
  run_.Regroup();
  run_.chores.Await(
      [job = run_.state.archive().Restore(run_.state.live()).job(),
       damaged = run_.recovery.damaged_parts()](MasterFolder& folder) {
        return folder.OpenJob(job, damaged);
      },
      [&run = run_, damage](StatusOr<OpenedJob> opened) {
        OARLOCK_TRY(Annotate(opened.status(), Message(damage)));
        run.Open(*std::move(opened));
        run.reports.Warn(
            Cat(Message(damage), "; going back to the checkpoint at step ", run.state.step()));
        return OkStatus();
      });
}

// A parent that is running removes its older checkpoints, so the job takes the one that is there
// now. `failure` stands if there is no other.
void TaskFailures::FollowParent(const Status& failure) {
  constexpr int kMostLookups = 100;
  OARLOCK_CHECK(run_.parent.has_value());
  run_.Regroup();
  run_.recovery.LoseTables();
  run_.chores.Await(
      [parent = *run_.parent, baseline = run_.state.baseline(), failure,
       is_last =
           ++parent_lookups_ > kMostLookups](MasterFolder& folder) mutable -> StatusOr<WarmStart> {
        const int64_t step = parent.manifest.progress().step();
        OARLOCK_ASSIGN(parent.manifest, parent.find_again());
        if (parent.manifest.progress().step() == step) return failure;
        if (is_last) {
          return Mistake(
              "train.init_from: the parent removes its checkpoints faster than they load; ",
              "keep one with `oarlock tag`, and name it as DIR@TAG");
        }
        OARLOCK_TRY(folder.OpenIds(baseline, parent).status());
        return std::move(parent);
      },
      [&run = run_](StatusOr<WarmStart> found) {
        OARLOCK_TRY(found.status());
        LogInfo("the parent has gone on to step ", found->manifest.progress().step(),
                "; starting from there");
        pb::Manifest baseline = run.state.baseline();
        baseline.clear_parent();
        TakeOver(found->checkpoint_dir, found->manifest, run.state.job(), baseline);
        run.state.Rebase(std::move(baseline));
        run.parent = *std::move(found);
        return OkStatus();
      });
}

}  // namespace oarlock
