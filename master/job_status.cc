#include "master/job_status.h"

#include <algorithm>

namespace oarlock {
namespace {

std::string StateOf(const JobRun& run, bool is_evaluating) {
  if (run.ending.stage == Ending::Stage::kEnded) return run.ending.State();
  if (run.outages.open()) return "recovering";
  return run.reports.has_trained() || is_evaluating ? "running" : "starting";
}

// Segments that are to come are taken to be as long as the present one.
int64_t ExpectedSteps(const JobRun& run) {
  int64_t total = run.data.EndStep();
  if (total > 0) total += (total - run.state.first_step()) * std::ssize(run.data.pending());
  const pb::TrainConfig& train = run.state.job().train();
  if (total > 0 && !run.state.live().has_latest_rows())
    total += LatestEpochSteps(run.state.live()) * train.epochs();
  return train.has_max_steps() ? std::min(total, train.max_steps()) : total;
}

}  // namespace

pb::JobStatus StatusOf(JobRun& run, bool is_loading, bool is_evaluating) {
  const JobState& state = run.state;
  pb::JobStatus status;
  status.set_job_dir(run.config.job_dir);
  status.set_state(StateOf(run, is_evaluating));
  *status.mutable_progress() = state.live().progress();
  status.set_total_steps(ExpectedSteps(run));
  status.set_partition(CurrentPartition(state.live()).name());
  status.set_checkpoint_step(state.has_checkpoint() ? state.committed().progress().step() : -1);
  status.set_recent_loss(run.reports.recent_loss());
  status.set_trainers(run.roster.sizes().trainers);
  status.set_pservers(run.roster.sizes().pservers);
  status.set_resizing(run.roster.IsResizing() || is_loading);
  status.mutable_warnings()->Assign(run.reports.warnings().begin(), run.reports.warnings().end());
  for (const Seat* seat : run.roster.All()) {
    pb::ProcessStatus process;
    process.set_role(seat->role);
    process.set_index(seat->index);
    if (!run.ending.has_begun() && (seat->wanted || seat->active)) *status.add_places() = process;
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

}  // namespace oarlock
