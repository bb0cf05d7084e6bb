#include "master/verdicts.h"

#include "base/hash.h"
#include "data/lanes.h"
#include "metrics/evaluation.h"

namespace oarlock {
namespace {

// Higher is better.
std::optional<double> ScoreOf(const std::string& metric, const pb::EvaluationResult& result) {
  for (const auto& [name, value] : NamedFigures(result.labels(0))) {
    if (name == metric && value) return metric.ends_with("auc") ? *value : -*value;
  }
  return {};
}

void NoteMiss(const pb::ScheduleConfig& schedule, pb::Verdicts& verdicts) {
  verdicts.set_misses(verdicts.misses() + 1);
  verdicts.set_plateau_misses(verdicts.plateau_misses() + 1);
  if (!schedule.has_plateau_factor() || verdicts.plateau_misses() < schedule.plateau_patience())
    return;
  verdicts.set_plateau_misses(0);
  verdicts.set_rate_factor((verdicts.has_rate_factor() ? verdicts.rate_factor() : 1) *
                           schedule.plateau_factor());
}

}  // namespace

int64_t EvaluationPeriod(const pb::Job& job, int64_t epoch_rows) {
  const pb::EvaluationConfig& every = job.evaluation();
  return every.every_steps() + every.every_epochs() * EpochSteps(job.train(), epoch_rows);
}

void Rebase(const pb::Job& job, const std::vector<std::string>& eval_files,
            pb::Verdicts& verdicts) {
  const pb::EvaluationConfig& config = job.evaluation();
  uint64_t basis = Hash64(config.metric(), config.keep_best() ? 1 : 0);
  for (const std::string& path : eval_files) basis = Hash64(path, basis);
  if (!config.has_metric()) basis = 0;
  if (basis == verdicts.basis()) return;
  verdicts.set_basis(basis);
  verdicts.clear_best_score();
  verdicts.clear_misses();
  verdicts.clear_plateau_misses();
  if (!config.keep_best()) verdicts.clear_best();
}

void Judge(const pb::Manifest& checkpoint, const pb::EvaluationResult& result, bool is_periodic,
           pb::Verdicts& verdicts) {
  const pb::EvaluationConfig& config = checkpoint.job().evaluation();
  const std::optional<double> score = ScoreOf(config.metric(), result);
  if (is_periodic) verdicts.set_step(checkpoint.progress().step());
  if (!score) return;
  const bool is_better =
      !verdicts.has_best_score() || *score > verdicts.best_score() + config.min_delta();
  verdicts.set_last_is_best(!is_periodic && is_better && verdicts.has_best());
  if (!is_periodic) return;
  if (!is_better) {
    NoteMiss(checkpoint.job().schedule(), verdicts);
    return;
  }
  verdicts.set_best_score(*score);
  verdicts.clear_misses();
  verdicts.clear_plateau_misses();
  if (!config.keep_best()) return;
  pb::KeptModel& best = *verdicts.mutable_best();
  *best.mutable_progress() = checkpoint.progress();
  *best.mutable_parts() = checkpoint.parts();
  *best.mutable_result() = result;
}

}  // namespace oarlock
