#include "master/phases/view.h"

#include <algorithm>

#include "base/log.h"
#include "base/thread_pool.h"
#include "engine/plan/lane_tree.h"
#include "framework/placement.h"
#include "kernels/registry.h"
#include "table/tablet_map.h"

namespace oarlock::phase {
namespace {

std::vector<int> LaneCounts(const pb::TrainConfig& train, int trainers) {
  if (train.exact()) return Branches(train.lanes(), trainers);
  std::vector<int> counts(trainers);
  for (int rank = 0; rank < trainers; ++rank) {
    counts[rank] = static_cast<int>(Range::Part(train.lanes(), trainers, rank).size());
  }
  return counts;
}

Status GoOnInPlace(JobRun& run, pb::LoadTask& load) {
  OARLOCK_TRY(run.rejects.AddDeferred(run.state.step(), *run.state.live().mutable_files()));
  pb::Manifest& manifest = *load.mutable_manifest() = run.state.live();
  manifest.clear_parts();
  if (const auto& handover = run.recovery.handover()) *manifest.add_parts() = *handover;
  load.set_keep_tables(true);
  // The step that filled them may be taken back. The pservers tell again when they have loaded.
  run.requests.tables_full = false;
  run.mode->AddGrants(*load.mutable_grants());
  return OkStatus();
}

void GoBack(JobRun& run, pb::LoadTask& load) {
  if (run.roster.CanChange(pb::PSERVER)) run.roster.Change(pb::PSERVER);
  run.saver.Rewind();
  run.requests.tables_full = false;
  run.state.RollBack();
  run.mode->Restore();
  *load.mutable_manifest() = run.state.baseline();
  if (run.parent && !run.state.has_checkpoint()) {
    *load.mutable_parent() = run.parent->manifest;
    load.set_parent_checkpoint_dir(run.parent->checkpoint_dir);
  }
}

// Members need only the present partition.
void DropHistory(pb::Manifest& manifest) {
  auto& partitions = *manifest.mutable_data_partitions();
  partitions.DeleteSubrange(0, std::max(partitions.size() - 1, 0));
  for (pb::DataPartition& partition : partitions) partition.clear_files();
  manifest.mutable_job()->mutable_data()->clear_train();
}

// Adds who is in the view, and gives each member its place in it.
Status GiveLoadTasks(JobRun& run, pb::LoadTask load) {
  const pb::TrainConfig& train = run.state.job().train();
  const int trainers = static_cast<int>(run.roster.Active(pb::TRAINER).size());
  const std::vector<int> lane_counts = LaneCounts(train, trainers);
  load.set_checkpoint_dir(CheckpointDir(run.config.job_dir));
  load.set_trainers(trainers);
  load.mutable_lane_counts()->Assign(lane_counts.begin(), lane_counts.end());
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(run.state.live().model().main()));
  // Lanes that run one by one are summed on the host.
  const bool is_by_lane = train.exact() || placement.measures_batches();
  load.set_gpus(is_by_lane ? 0 : run.roster.ExclusiveGpus());
  for (const Seat* seat : run.roster.Active(pb::PSERVER)) {
    const pb::JoinRequest holder = seat->holder.value_or(pb::JoinRequest());
    load.add_pservers(holder.address());
    load.add_local_addresses(holder.local_address());
  }
  *load.mutable_tablets() = DealTablets(load.pservers_size());
  int next_lane = 0;
  for (Seat* seat : run.roster.Active()) {
    pb::LoadTask& task = *run.Give(*seat).mutable_load() = load;
    task.set_rank(seat->rank);
    if (seat->role != pb::TRAINER) continue;
    load.set_first_gpu(load.first_gpu() + seat->gpus());
    for (int i = 0; i < lane_counts[seat->rank]; ++i) task.add_lanes(next_lane++);
  }
  return OkStatus();
}

}  // namespace

Status Polling::Start(JobRun& run) {
  for (Seat* seat : run.roster.Active(pb::TRAINER)) run.Give(*seat).mutable_poll();
  return OkStatus();
}

Status Polling::Accept(JobRun& run, Seat& seat, const pb::Task& /*task*/,
                       const pb::TaskResult& result) {
  run.recovery.NoteHeld(seat, result.held(), result.report().progress());
  return OkStatus();
}

Status Polling::Finish(JobRun& run) {
  run.recovery.EndPoll();
  return OkStatus();
}

Status HandingOver::Start(JobRun& run) {
  const std::optional<Recovery::Donor>& donor = run.recovery.donor();
  OARLOCK_CHECK(donor.has_value());
  *run.state.live().mutable_progress() = donor->progress;
  pb::Task& task = run.Give(*donor->seat);
  pb::SaveTask& save = *task.mutable_save();
  save.set_step(run.state.step());
  save.set_part(run.PartName(Cat("handover", task.id())));
  save.set_for_handover(true);
  run.recovery.BeginHandover(save.part());
  return OkStatus();
}

Status HandingOver::Accept(JobRun& run, Seat& /*seat*/, const pb::Task& /*task*/,
                           const pb::TaskResult& result) {
  run.recovery.EndHandover(result.part());
  return OkStatus();
}

Status Loading::Start(JobRun& run) {
  // A master that has been replaced must find out before it rewinds its successor's files.
  run.chores.Await([](MasterFolder& folder) { return folder.CheckOwned(); });
  keeps_tables = run.recovery.NextStep(run.state.has_checkpoint()) == Recovery::Plan::kKeepTables;
  run.recovery.BeginView(keeps_tables);
  run.roster.Change(pb::TRAINER);
  if (run.saver.AwaitsALeaver()) run.saver.Abandon();
  pb::LoadTask load;
  if (keeps_tables) {
    OARLOCK_TRY(GoOnInPlace(run, load));
  } else {
    GoBack(run, load);
  }
  DropHistory(*load.mutable_manifest());
  run.rejects.DropDeferred(run.state.step());
  run.reports.OnLoading();
  LogInfo("view ", run.recovery.term().view(), " starts at step ", run.state.step(),
          keeps_tables ? ", with the tables kept" : "");
  return GiveLoadTasks(run, std::move(load));
}

Status Loading::Accept(JobRun& run, Seat& seat, const pb::Task& /*task*/,
                       const pb::TaskResult& result) {
  if (seat.role == pb::PSERVER) run.requests.tables_full |= result.report().tables_full();
  return OkStatus();
}

Status Loading::Finish(JobRun& run) const {
  // What is listed beyond the checkpoint comes from a replayed step, or from an evaluation.
  if (!keeps_tables || run.state.step() == run.state.baseline().progress().step())
    RewindRejected(run);
  const double now = run.clock.NowSeconds();
  run.outages.Close(now, run.state.live());
  run.recovery.EnterView();
  run.mode->ForgetGrants();
  run.reports.OnLoaded();
  if (!run.requests.timer_seconds) run.requests.timer_seconds = now;
  return OkStatus();
}

pb::RendezvousReply Loading::Meet(const pb::RendezvousRequest& request) {
  std::string& value = rendezvous[request.key()];
  if (!request.value().empty()) value = request.value();
  pb::RendezvousReply reply;
  reply.set_value(value);
  return reply;
}

void RewindRejected(JobRun& run) {
  run.chores.Add([bytes = run.state.committed().rejected_log_bytes()](MasterFolder& folder) {
    return folder.RewindRejected(bytes);
  });
}

}  // namespace oarlock::phase
