#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "base/clock.h"
#include "job/schedule.h"
#include "master/chores.h"
#include "master/job_state.h"
#include "master/summary.h"

namespace oarlock {

// What a run records for people: warnings, curves, partitions.jsonl, the timeline, and the figures
// of the summary. It is told of events, decides nothing, and writes through chores. Not
// thread-safe. A record that cannot be written becomes a warning.
class Reports {
 public:
  // All three must outlive it.
  Reports(const JobState* state, Chores* chores, Clock* clock)
      : state_(*state), chores_(*chores), clock_(*clock), timeline_(clock->NowSeconds()) {}

  // Each text counts once.
  void Warn(const std::string& text);
  // Queues a chore whose failure is only worth a warning.
  void Attempt(std::function<Status(MasterFolder&)> work);

  // The state has been opened, at the start or after damage.
  void OnOpened();
  // `name` must be a constant.
  void OnPhase(std::string_view name) { timeline_.Enter(name, clock_.NowSeconds()); }
  void OnIndexing();
  // The record of the last partition has changed.
  void OnPartition();
  // A view is about to be loaded at the live step, and it has been.
  void OnLoading();
  void OnLoaded();
  void OnTraining() { has_trained_ = true; }
  void OnTrainingPaused() { trained_seconds_ = clock_.NowSeconds(); }
  void OnCheckpoint();
  void OnEvaluation(const pb::EvaluationResult& result);
  // `result` is of the model that the job ends with.
  void OnFinalEvaluation(const pb::EvaluationResult& result) { summary_.eval = result; }

  // From a trainer. Only the points of `term` count.
  void OnReport(const pb::Caller& trainer, const pb::Report& report, const pb::Notes& notes,
                const pb::Term& term);
  void OnRecentLoss(double loss) { recent_loss_ = loss; }
  // A point of the loss curve, after `steps` steps.
  void OnLoss(int64_t steps, double loss);
  // Training has ended, so the steps since the last point make one more.
  void OnLastStep();

  const std::vector<std::string>& warnings() const { return summary_.warnings; }
  const Timeline& timeline() const { return timeline_; }
  double recent_loss() const { return recent_loss_; }
  bool has_trained() const { return has_trained_; }
  // All but the state, the error, and what only others know. Some trainer came to `reached_step`.
  Summary Summarize(int64_t reached_step);

 private:
  const JobState& state_;
  Chores& chores_;
  Clock& clock_;

  Summary summary_;  // Its warnings and figures, as they come.
  absl::flat_hash_set<std::string> warned_;
  Timeline timeline_;
  Schedule schedule_;  // Of the present view.
  double recent_loss_ = 0;
  bool has_trained_ = false;

  int first_own_partition_ = 0;  // An earlier run has warned of those before it.
  int written_partitions_ = 0;

  std::optional<int64_t> rows_at_start_;
  std::optional<double> first_indexing_seconds_;
  double trained_seconds_ = 0;  // When training last paused.
};

}  // namespace oarlock
