#include "master/verdicts.h"

#include "base/hash.h"
#include "data/files/partitions.h"
#include "data/order/lanes.h"
#include "metrics/evaluation.h"
#include "settings/key.h"

namespace oarlock {
namespace {

// Higher is better.
std::optional<double> ScoreOf(const std::string& metric, const pb::EvaluationResult& result) {
  for (const auto& [name, value] : NamedFigures(result.labels(0))) {
    if (name == metric && value)
      return metric.ends_with("auc") || metric == "accuracy" ? *value : -*value;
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

// 0 if there is only the last evaluation.
int64_t EvaluationPeriod(const pb::Job& job, int64_t epoch_rows) {
  const pb::EvaluationConfig& every = job.evaluation();
  return every.every_steps() + every.every_epochs() * EpochSteps(job.train(), epoch_rows);
}

// The step, or with every_epochs, what it would be had all epochs been as long as the present ones.
int64_t EvaluationClock(const pb::Manifest& manifest, int64_t epoch_rows) {
  const int64_t step = manifest.progress().step();
  if (!manifest.job().evaluation().has_every_epochs()) return step;
  const pb::DataPartition& partition = CurrentPartition(manifest);
  return step - partition.first_step() +
         partition.first_epoch() * EpochSteps(manifest.job().train(), epoch_rows);
}

}  // namespace

int64_t NextEvaluation(const pb::Manifest& manifest, int64_t epoch_rows) {
  const int64_t period = EvaluationPeriod(manifest.job(), epoch_rows);
  if (period == 0 || CurrentPartition(manifest).is_late() || manifest.has_latest_rows())
    return INT64_MAX;
  return manifest.progress().step() + period - EvaluationClock(manifest, epoch_rows) % period;
}

bool IsEvaluationDue(const pb::Manifest& manifest, int64_t epoch_rows) {
  const int64_t period = EvaluationPeriod(manifest.job(), epoch_rows);
  // A few late rows cannot be expected to improve a model, so they must not use up its patience.
  return period > 0 && !manifest.has_latest_rows() && !CurrentPartition(manifest).is_late() &&
         EvaluationClock(manifest, epoch_rows) % period == 0 &&
         manifest.progress().step() > manifest.verdicts().step();
}

uint64_t BasisOf(const pb::Job& job,
                 const google::protobuf::RepeatedPtrField<pb::DataFile>& files) {
  uint64_t basis = Hash64(Spelling(job.evaluation().metric()));
  if (job.data().has_weight()) basis = Hash64(job.data().weight(), basis);
  for (const pb::DataFile& file : files) basis = Hash64(Cat(file.fingerprint()), basis);
  return basis;
}

void ForgetScores(pb::Verdicts& verdicts) {
  verdicts.clear_best_score();
  verdicts.clear_misses();
  verdicts.clear_plateau_misses();
}

void Judge(const pb::Manifest& checkpoint, const pb::EvaluationResult& result, bool is_periodic,
           pb::Verdicts& verdicts) {
  const pb::EvaluationConfig& config = checkpoint.job().evaluation();
  const std::optional<double> score = ScoreOf(Spelling(config.metric()), result);
  if (is_periodic) verdicts.set_step(checkpoint.progress().step());
  if (!score) return;
  const bool is_better = !verdicts.has_best_score() ||
                         (config.keep_best() && !verdicts.has_best()) ||
                         *score > verdicts.best_score() + config.min_delta();
  verdicts.set_last_is_best(!is_periodic && is_better && verdicts.has_best());
  if (!is_periodic) return;
  if (!is_better) {
    NoteMiss(checkpoint.job().schedule(), verdicts);
    return;
  }
  ForgetScores(verdicts);
  verdicts.set_best_score(*score);
  verdicts.clear_best();
  if (!config.keep_best()) return;
  pb::KeptModel& best = *verdicts.mutable_best();
  *best.mutable_progress() = checkpoint.progress();
  *best.mutable_parts() = checkpoint.parts();
  *best.mutable_result() = result;
}

std::vector<std::string> IdleSettings(const pb::Manifest& manifest, int64_t epoch_rows) {
  const pb::Job& job = manifest.job();
  const bool is_known = manifest.data_partitions().empty();
  const int64_t steps = job.train().epochs() * EpochSteps(job.train(), epoch_rows);
  const std::string length = Cat("the job has only ", Count(steps, "step"), ", so ");
  std::vector<std::string> texts;
  if (is_known && job.schedule().warmup_steps() > manifest.parent().schedule_steps() + steps)
    texts.push_back(length + "it never ends schedule.warmup_steps");
  if (is_known && EvaluationPeriod(job, epoch_rows) > steps)
    texts.push_back(length + "it is evaluated only at its end");
  const pb::ScheduleConfig& schedule = job.schedule();
  const bool has_schedule = schedule.warmup_steps() > 0 ||
                            (schedule.decay() != pb::DECAY_NONE && !job.train().tune()) ||
                            schedule.has_plateau_factor();
  if (has_schedule && job.optimizer().sparse().type() == "ftrl")
    texts.emplace_back("the schedule does not reach the tables, as ftrl keeps its rate");
  return texts;
}

}  // namespace oarlock
