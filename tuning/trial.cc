#include "tuning/trial.h"

#include <atomic>
#include <bit>
#include <cmath>
#include <map>

#include <absl/container/flat_hash_set.h>

#include "checkpoint/tables.h"
#include "job/choices.h"
#include "models/zoo.h"
#include "proto/features.h"
#include "tuning/folds.h"
#include "tuning/ladder.h"
#include "tuning/trial_run.h"

namespace oarlock {
namespace {

constexpr size_t kLeastRows = 50;

// Makes the runs that a ladder asks for, and remembers their results.
class Runs {
 public:
  // The arguments must outlive it.
  Runs(const StudyEnv& env, const pb::Manifest& manifest, const ModelPlan& plan,
       const LoadedRows& rows, const std::vector<Fold>& folds, int64_t epoch_rows)
      : env_(env),
        manifest_(manifest),
        plan_(plan),
        rows_(rows),
        folds_(folds),
        epoch_rows_(epoch_rows) {}

  // As Ladder::loss. A second thread begins the next run, and gives it up if it is not needed.
  StatusOr<double> Loss(Rung rung, double bar) {
    if (done_.contains(rung)) return done_.at(rung).loss;
    const std::array rungs = {rung, Rung{2 * rung.epochs, rung.laxness}};
    std::array<StatusOr<Result>, 2> results;
    std::atomic<bool> needs_next = bar > -HUGE_VAL;
    env_.pool->RunAtLowPriority(2, [&](int i) {
      if (i == 1 && !needs_next) return;
      results[i] = Run(rungs[i], [&] {
        return i == 0 || needs_next ? env_.wanted() : absl::AbortedError("it is not needed");
      });
      if (i == 0 && (!results[0].ok() || results[0]->loss >= bar)) needs_next = false;
    });
    for (size_t i = 0; i < (needs_next ? 2 : 1); ++i) {
      OARLOCK_ASSIGN(done_[rungs[i]], results[i]);
    }
    return done_.at(rung).loss;
  }

  int64_t table_rows() const { return done_.begin()->second.table_rows; }

  float PenaltyOf(Rung rung) const {
    float penalty = manifest_.job().optimizer().sparse().table_l2();
    for (int i = 0; i < rung.laxness; ++i) penalty *= 0.1F;
    return penalty;
  }

  void Record(pb::Trial& trial) const {
    for (const Fold& fold : folds_) trial.set_held_rows(trial.held_rows() + std::ssize(fold.held));
    for (const auto& [rung, result] : done_) {
      pb::Trial::Run& run = *trial.add_runs();
      run.set_epochs(rung.epochs);
      run.set_table_l2(PenaltyOf(rung));
      run.set_loss(result.loss);
    }
  }

 private:
  struct Result {
    double loss = 0;
    int64_t table_rows = 0;
  };

  StatusOr<Result> Run(Rung rung, const StillWanted& wanted) const {
    Result result;
    for (const Fold& fold : folds_) {
      pb::Manifest manifest = manifest_;
      pb::Job& job = *manifest.mutable_job();
      job.mutable_train()->set_epochs(rung.epochs);
      // The same prior, spread over fewer rows.
      if (PenaltyOf(rung) > 0) {
        job.mutable_optimizer()->mutable_sparse()->set_table_l2(
            PenaltyOf(rung) * static_cast<float>(epoch_rows_) /
            static_cast<float>(fold.trained.size()));
      }
      OARLOCK_ASSIGN(const auto run, TrialRun::Create(env_, std::move(manifest), plan_, rows_));
      OARLOCK_ASSIGN(const bool is_finite, run->Train(fold.trained, wanted));
      OARLOCK_ASSIGN(const double loss, is_finite ? run->Loss(fold.held) : HUGE_VAL);
      result = {result.loss + loss / static_cast<double>(folds_.size()), run->table_rows()};
    }
    return result;
  }

  const StudyEnv& env_;
  const pb::Manifest& manifest_;
  const ModelPlan& plan_;
  const LoadedRows& rows_;
  const std::vector<Fold>& folds_;
  int64_t epoch_rows_;
  std::map<Rung, Result> done_;
};

// The longest run that is over in about a minute on one thread.
int MostEpochs(const ModelPlan& plan, int64_t epoch_rows) {
  constexpr double kMostRows = 8e6;
  constexpr double kMostProducts = 5e11;  // Of a row and a dense weight.
  constexpr double kMost = 256;
  const double rows = std::min(kMostRows, kMostProducts / static_cast<double>(plan.dense_floats()));
  return static_cast<int>(std::min(rows / static_cast<double>(epoch_rows), kMost));
}

// In the mean of n keys, each must be n times as large, and so pays n * n times the penalty.
int LaxnessOfLists(const LoadedRows& rows, const pb::DataConfig& data) {
  double longest = 1;
  for (int i = 0; i < data.sparse_size(); ++i) {
    if (PoolingOf(data.sparse(i)) != pb::POOLING_MEAN) continue;
    longest = std::max(longest, static_cast<double>(rows.batch.sparse[i].keys.size()) /
                                    static_cast<double>(rows.size()));
  }
  return static_cast<int>(std::lround(2 * std::log10(longest)));
}

// About what the tables take once they have trained these rows.
double TableBytes(const LoadedRows& rows, const pb::Job& job) {
  constexpr double kBytesOfRow = 48;
  constexpr double kBytesOfWeight = 12;  // With the state of any optimizer.
  double bytes = 0;
  for (int i = 0; i < job.data().sparse_size(); ++i) {
    const pb::SparseColumn& feature = job.data().sparse(i);
    const auto& keys = rows.batch.sparse[i].keys;
    absl::flat_hash_set<uint64_t> distinct;
    for (const uint64_t key : keys) distinct.insert(key);
    const int usual = job.model().type() == "lr" ? 0 : job.model().embedding_dim();
    const int dim = feature.has_dim() ? feature.dim() : usual;
    bytes += static_cast<double>(distinct.size()) * (kBytesOfRow + kBytesOfWeight * (dim + 1));
  }
  return bytes;
}

// As many rows as leave room for the tables of two runs at once.
StatusOr<LoadedRows> LoadRowsThatFit(const StudyEnv& env, const pb::StudyTask& task,
                                     const pb::Job& job) {
  int64_t room = int64_t{512} << 20;
  if (job.tables().has_memory()) {
    OARLOCK_ASSIGN(const int64_t budget, BudgetBytes(job.tables()));
    room = std::min(room, budget);
  }
  for (int64_t wanted = task.epoch_rows();;) {
    OARLOCK_ASSIGN(LoadedRows rows, LoadRows(env, task, job.data(), wanted));
    const double share = static_cast<double>(room) / (2 * TableBytes(rows, job));
    if (share >= 1 || rows.size() < kLeastRows) return rows;
    wanted = static_cast<int64_t>(static_cast<double>(std::min(wanted, std::ssize(rows))) *
                                  std::min(share, 0.7));
  }
}

}  // namespace

StatusOr<pb::StudyResult> RunTrial(const StudyEnv& env, const pb::StudyTask& task) {
  constexpr int64_t kFirstRows =
      20'000;  // That the first run trains, as a shorter one is all noise.
  constexpr int64_t kManyKeys = 2000;
  pb::StudyResult result;
  pb::Job& job = *result.mutable_job() = task.job();
  job.mutable_train()->set_epochs(EpochsFor(task.epoch_rows()));
  pb::Manifest manifest;
  *manifest.mutable_job() = job;
  // Without the correction for data.negative_rate, as the held-out rows were thinned too.
  OARLOCK_ASSIGN(*manifest.mutable_model(), BuildModel(*env.ops, job));
  OARLOCK_ASSIGN(const ModelPlan plan, PlanModel(*env.ops, manifest.model(), job.data()));
  const int most_epochs = MostEpochs(plan, task.epoch_rows());
  if (most_epochs < 2) return result;
  OARLOCK_ASSIGN(const LoadedRows rows, LoadRowsThatFit(env, task, job));
  if (rows.size() < kLeastRows) return result;

  const std::vector<Fold> folds = FoldsOf(rows, job.train().seed());
  Runs runs(env, manifest, plan, rows, folds, task.epoch_rows());
  const uint64_t first_epochs = std::min<uint64_t>(kFirstRows / rows.size(), 16);
  const auto most_laxness = [&] {
    // Any other penalty is the user's.
    if (runs.PenaltyOf({}) != UsualTableL2(job.model(), task.epoch_rows())) return 0;
    return std::max(runs.table_rows() >= kManyKeys ? 1 : 0, LaxnessOfLists(rows, job.data()));
  };
  const Ladder ladder{.first_epochs = static_cast<int>(
                          std::bit_floor(std::clamp<uint64_t>(first_epochs, 2, most_epochs))),
                      .most_epochs = most_epochs,
                      .loss = [&](Rung rung, double bar) { return runs.Loss(rung, bar); },
                      .most_laxness = most_laxness};
  OARLOCK_ASSIGN(const Rung best, Climb(ladder));
  job.mutable_train()->set_epochs(best.epochs);
  if (best.laxness > 0)
    job.mutable_optimizer()->mutable_sparse()->set_table_l2(runs.PenaltyOf(best));
  runs.Record(*result.mutable_trial());
  result.mutable_trial()->set_epochs(best.epochs);
  return result;
}

}  // namespace oarlock
