#include "master/phases/checkpoint.h"

#include "master/drift.h"

namespace oarlock::phase {
namespace {

// 0 for a base.
int LayerOfCut(JobRun& run) {
  int64_t rows = 0;
  int64_t changed_rows = 0;
  for (const Seat* seat : run.roster.Active(pb::PSERVER)) {
    if (seat->measured.changed_rows() < 0) return 0;
    rows += seat->measured.table_rows();
    changed_rows += seat->measured.changed_rows();
  }
  return run.saver.NextLayer(run.state.committed(), rows, changed_rows);
}

}  // namespace

Status Measuring::Start(JobRun& run) {
  pb::PollTask poll;
  poll.set_steps(run.state.step());
  run.mode->AddGrants(*poll.mutable_grants());
  for (Seat* seat : run.roster.Active(pb::PSERVER)) *run.Give(*seat).mutable_poll() = poll;
  stored = Fetch<pb::Manifest>(
      run, [prefix = run.PartName("ids")](MasterFolder& folder) -> StatusOr<pb::Manifest> {
        // Parts would make a folder that is gone anew.
        if (Status owned = folder.CheckOwned(); absl::IsDataLoss(owned)) return owned;
        pb::Manifest manifest;
        OARLOCK_TRY(folder.ids().Save(prefix, manifest));
        manifest.set_rejected_log_bytes(folder.rejected_bytes());
        return manifest;
      });
  return OkStatus();
}

Status Measuring::Accept(JobRun& run, Seat& seat, const pb::Task& /*task*/,
                         const pb::TaskResult& result) {
  seat.measured = result.report();
  run.requests.tables_full |= result.report().tables_full();
  return OkStatus();
}

Status Measuring::Finish(JobRun& run) const {
  pb::Manifest& live = run.state.live();
  *live.mutable_id_parts() = stored->id_parts();
  live.set_rejected_log_bytes(stored->rejected_log_bytes());
  return OkStatus();
}

Status Cutting::Start(JobRun& run) {
  run.requests.timed_save = false;
  run.requests.timer_seconds = run.clock.NowSeconds();
  JobState& state = run.state;
  const pb::TrainConfig& train = state.job().train();
  const int64_t epoch_steps = EpochSteps(train, run.data.dealer(pb::TRAIN)->rows());
  if (state.step() >= state.first_step() + epoch_steps * train.epochs()) {
    NotePartitionEnd(state.live());
    run.reports.OnPartition();
  }
  run.mode->Store();

  const int layer = LayerOfCut(run);
  run.saver.Begin(state.committed(), state.live(), layer);
  for (Seat* seat : run.roster.Active()) {
    // All trainers hold the same dense state, unless the pservers hold it.
    const bool is_trainer = seat->role == pb::TRAINER;
    if (is_trainer && (seat->rank > 0 || !run.mode->is_lockstep())) continue;
    pb::Task& task = run.Give(*seat);
    pb::SaveTask& save = *task.mutable_save();
    save.set_step(state.step());
    save.set_layer(layer);
    save.set_part(
        run.PartName(is_trainer ? "dense" : Cat(layer > 0 ? "changes" : "tables", seat->rank)));
    run.saver.Await(task.id(), seat);
  }
  return OkStatus();
}

}  // namespace oarlock::phase
