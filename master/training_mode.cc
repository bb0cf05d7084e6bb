#include "master/training_mode.h"

#include "master/job_run.h"
#include "metrics/coverage.h"
#include "proto/features.h"

namespace oarlock {
namespace {

class SyncMode final : public TrainingMode {
 public:
  explicit SyncMode(JobRun* run) : run_(*run) {}

  bool is_lockstep() const override { return true; }
  bool HasAllSteps() const override { return run_.state.step() >= run_.data.EndStep(); }
  int64_t StartRound() override { return run_.data.EndStep(); }
  void NoteReached(int64_t step) override { run_.outages.Reached(step); }

  Status NoteProgress(const pb::Progress& progress) override {
    if (progress.step() <= run_.state.step()) return OkStatus();
    pb::Manifest& live = run_.state.live();
    *live.mutable_progress() = progress;
    // Another trainer may still be in the last of those steps, which could then be done again.
    return run_.rejects.AddDeferred(progress.step() - 1, *live.mutable_files());
  }

 private:
  JobRun& run_;
};

class AsyncMode final : public TrainingMode {
 public:
  explicit AsyncMode(JobRun* run) : run_(*run) {}

  bool is_lockstep() const override { return false; }
  bool HasAllSteps() const override { return ledger_.HasAll(run_.data.EndStep()); }

  // A job that was given more steps before may have trained batches beyond its present end, so the
  // count of steps sets no limit.
  int64_t StartRound() override {
    ledger_.StartRound(run_.data.EndStep());
    return INT64_MAX;
  }

  StatusOr<pb::Batches> Lease(int rank) override {
    return ledger_.Lease(rank, static_cast<int>(run_.roster.Active(pb::TRAINER).size()));
  }

  StatusOr<pb::CommitReply> Commit(const pb::CommitRequest& request, int rank,
                                   int64_t until_step) override {
    if (request.batch() < run_.state.first_step() || request.batch() >= run_.data.EndStep())
      return Mistake("there is no such batch");
    pb::CommitReply reply;
    bool is_new = false;
    if (const std::optional<int64_t> granted =
            ledger_.Commit(request, rank, run_.state.job().train().max_staleness(),
                           run_.state.step() < until_step, is_new)) {
      reply.set_step(*granted);
    }
    if (is_new) TakeStep(request);
    return reply;
  }

  void Store() override { ledger_.Store(run_.state.live()); }
  void Restore() override { ledger_.Restore(run_.state.live()); }
  void AddGrants(Grants& grants) const override { ledger_.AddGrants(grants); }
  void ForgetGrants() override { ledger_.ForgetSenders(); }
  std::optional<Staleness> staleness() const override { return ledger_.staleness(); }

 private:
  void TakeStep(const pb::CommitRequest& request) {
    pb::Manifest& live = run_.state.live();
    const pb::TrainConfig& train = live.job().train();
    pb::Progress& progress = *live.mutable_progress();
    AdvancePosition(train, run_.data.dealer(pb::TRAIN)->rows(), progress);
    if (const auto loss = AddToWindow(train, request.rows(), request.loss_sum(), progress))
      run_.reports.OnLoss(progress.step(), *loss);
    progress.set_rows_trained(progress.rows_trained() + request.rows());
    if (request.rows() > 0)
      progress.set_loss(request.loss_sum() / static_cast<double>(request.rows()));
    if (request.has_coverage()) FadeIn(request.coverage(), *progress.mutable_coverage());
    run_.outages.Reached(progress.step());
    run_.EndUnlessOk(run_.rejects.Add(request.rejected(), *live.mutable_files()));
  }

  JobRun& run_;
  Ledger ledger_;
};

}  // namespace

std::unique_ptr<TrainingMode> TrainingMode::Of(const pb::Job& job, JobRun* run) {
  if (IsAsync(job)) return std::make_unique<AsyncMode>(run);
  return std::make_unique<SyncMode>(run);
}

StatusOr<pb::Batches> TrainingMode::Lease(int /*rank*/) { return VoidTask(); }

StatusOr<pb::CommitReply> TrainingMode::Commit(const pb::CommitRequest& /*request*/, int /*rank*/,
                                               int64_t /*until_step*/) {
  return VoidTask();
}

}  // namespace oarlock
