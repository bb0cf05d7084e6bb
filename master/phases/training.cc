#include "master/phases/training.h"

#include <algorithm>

#include "master/partition_faults.h"
#include "master/verdicts.h"

namespace oarlock::phase {
namespace {

// The trainers index the next segment's files while they train this one.
void IndexAhead(JobRun& run, const Roster::Seats& trainers) {
  const DataSource::Paths paths = std::exchange(run.data.findings().next_files, {});
  if (paths.empty()) return;
  std::map<std::string, int> told;
  for (int file = 0; file < std::ssize(paths); ++file) {
    Seat& seat = *trainers[file % trainers.size()];
    if (!seat.task) continue;
    *seat.task->mutable_train()->add_index_ahead() =
        run.data.IndexTaskOf(pb::TRAIN, paths[file], file);
    told[paths[file]] = seat.index;
  }
  run.data.NoteIndexedAhead(std::move(told));
}

}  // namespace

Status CheckFirstStep(const JobState& state) {
  if (state.step() != state.first_step()) return OkStatus();
  const pb::Manifest& live = state.live();
  OARLOCK_TRY(CheckLooksRight(live, state.archive()));
  const Schedule schedule(live);
  if (const pb::Job& job = live.job();
      job.data().has_eval_time() && !live.has_latest_rows() && job.schedule().has_decay_steps() &&
      schedule.FactorAt(EpochSteps(job.train(), EpochRows(live)) * job.train().epochs()) == 0) {
    return Mistake("schedule.decay_steps pass before the rows that data.eval_time holds out are ",
                   "trained, at a learning rate of 0. Leave schedule.decay_steps out, or give a ",
                   "schedule.final_factor above 0");
  }
  if (schedule.FactorAt(state.step()) > 0) return OkStatus();
  return Mistake("schedule.decay_steps have passed, and schedule.final_factor is 0, so ",
                 live.data_partitions().empty()
                     ? "the job"
                     : "partition " + Escape(CurrentPartition(live).name()),
                 " would be trained at a learning rate of 0. Go on in a new job with "
                 "train.init_from, and give it a schedule.final_factor above 0, or "
                 "train.reset: schedule");
}

Status Training::Start(JobRun& run) {
  OARLOCK_TRY(CheckFirstStep(run.state));
  // A timed save that is still due had nothing new to save.
  if (std::exchange(run.requests.timed_save, false))
    run.requests.timer_seconds = run.clock.NowSeconds();
  pb::Manifest& live = run.state.live();
  const int64_t step = run.state.step();
  until_step =
      std::min(run.mode->StartRound(), NextEvaluation(live, run.data.dealer(pb::TRAIN)->rows()));
  if (const int64_t every = live.job().checkpoint().every_steps(); every > 0)
    until_step = std::min(until_step, step + every - step % every);
  live.mutable_verdicts()->clear_last_is_best();
  const Roster::Seats trainers = run.roster.Active(pb::TRAINER);
  for (Seat* seat : trainers) run.Give(*seat).mutable_train()->set_until_step(until_step);
  IndexAhead(run, trainers);
  run.reports.OnTraining();
  return OkStatus();
}

Status Training::Accept(JobRun& run, Seat& /*seat*/, const pb::Task& /*task*/,
                        const pb::TaskResult& result) {
  run.requests.tables_full |= result.report().tables_full();
  return OkStatus();
}

Status Training::Finish(JobRun& run) {
  run.reports.OnTrainingPaused();
  return run.rejects.AddDeferred(run.state.step(), *run.state.live().mutable_files());
}

void Training::Tick(JobRun& run) {
  is_pausing |= run.requests.timed_save || run.roster.CanChange(pb::TRAINER) ||
                run.roster.CanChange(pb::PSERVER);
}

bool Training::WantsPause(const JobRun& run) const {
  return is_pausing || run.requests.stop_signal != 0 || run.requests.tables_full;
}

StatusOr<pb::Batches> Training::Lease(JobRun& run, const Seat& trainer) const {
  return WantsPause(run) ? pb::Batches() : run.mode->Lease(trainer.rank);
}

StatusOr<pb::CommitReply> Training::Commit(JobRun& run, const Seat& trainer,
                                           const pb::CommitRequest& request) const {
  OARLOCK_ASSIGN(pb::CommitReply reply, run.mode->Commit(request, trainer.rank, until_step));
  reply.set_last(WantsPause(run) || run.state.step() >= until_step);
  return reply;
}

}  // namespace oarlock::phase
