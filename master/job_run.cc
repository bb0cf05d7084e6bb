#include "master/job_run.h"

#include "base/log.h"
#include "master/verdicts.h"

namespace oarlock {

JobRun::JobRun(const MasterConfig* config, MasterFolder* folder, Clock* clock, int64_t generation,
               const Sizes& sizes, BadRowLimit limit)
    : config(*config),
      clock(*clock),
      chores(folder),
      data(config, &state),
      roster(sizes, clock->NowSeconds()),
      mode(TrainingMode::Of(config->job, this)),
      recovery(generation, /*trainers_hold_state=*/mode->is_lockstep()),
      rejects(RejectedPath(config->job_dir), std::move(limit),
              [this](std::string lines) {
                chores.Add([lines = std::move(lines)](MasterFolder& files) {
                  return files.AppendRejected(lines);
                });
              }),
      reports(&state, &chores, clock),
      parent(config->parent),
      store_(folder->store()) {}

void JobRun::Open(OpenedJob opened) {
  state.Open(std::move(opened.committed), std::move(opened.baseline));
  data.Open(std::move(opened.pending));
  reports.OnOpened();
  for (const std::string& text : opened.warnings) reports.Warn(text);
}

void JobRun::TakeSettings(pb::Manifest baseline) {
  if (config.record_job) {
    chores.Await([&config = config, whole = state.archive().Restore(baseline)](MasterFolder&) {
      return config.record_job(whole.job(), whole.model());
    });
  }
  state.Rebase(std::move(baseline));
}

std::string JobRun::PartName(std::string_view writer) const {
  return store_.PartName(recovery.term().view(), state.step(), writer);
}

void JobRun::AcceptPart(int64_t task, const pb::Part& part) {
  std::optional<pb::Manifest> whole = saver.Accept(task, part);
  if (!whole) return;
  reports.Attempt([](MasterFolder& folder) { return folder.metrics().Sync(); });
  chores.Await(
      [manifest = *std::move(whole), archive = state.archive(),
       spared = recovery.handover_name()](MasterFolder& folder) mutable -> StatusOr<pb::Manifest> {
        OARLOCK_TRY(folder.SyncRejected());
        OARLOCK_TRY(
            folder.store().Commit(manifest, manifest.job().checkpoint().keep(), spared, archive));
        return std::move(manifest);
      },
      [this](StatusOr<pb::Manifest> committed) {
        saver.EndCommit(committed.ok());
        OARLOCK_TRY(committed.status());
        state.OnCommitted(*std::move(committed));
        reports.OnCheckpoint();
        return OkStatus();
      });
}

bool JobRun::IsTrained() const {
  return HasStoppedEarly(state.job(), state.live().verdicts()) ||
         (mode->HasAllSteps() && !data.HasNext());
}

bool JobRun::IsEvaluationDue() {
  return oarlock::IsEvaluationDue(state.live(), data.dealer(pb::TRAIN)->rows());
}

void JobRun::Regroup() {
  is_phase_void = true;
  roster.VoidTasks();
  recovery.LeaveView();
}

void JobRun::RegroupAfterFault(const Seat& blamed, const std::string& cause) {
  if (ending.has_begun()) return;
  LogWarning(cause, "; regrouping");
  Regroup();
  if (requests.stop_signal != 0 && !recovery.has_tables()) {
    End(OkStatus());
  } else if (outages.Hopeless(blamed.role, blamed.index)) {
    End(Error(StatusCode::kUnavailable, "the job keeps failing without getting further; last, ",
              cause));
  }
}

void JobRun::End(const Status& error) {
  if (ending.stage >= Ending::Stage::kClosing) return;
  ending.stage = Ending::Stage::kDraining;
  ending.error.Update(error);
  Regroup();
}

void JobRun::Dismiss() {
  ending.stage = Ending::Stage::kEnded;
  ending.ended_seconds = clock.NowSeconds();
  for (Seat* seat : roster.All()) {
    if (seat->present && !ending.is_fenced) Give(*seat).mutable_exit();
  }
  LogInfo("the job has ", ending.State(), ending.error.ok() ? "" : ": ", Message(ending.error));
}

}  // namespace oarlock
