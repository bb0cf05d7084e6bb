#include "job/job_training.h"

#include "job/check_range.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr double kMostSteps = 1e15;
constexpr double kMostEvaluations = 1e6;

Status SettleDecay(pb::ScheduleConfig& schedule) {
  if (schedule.decay() == "none") schedule.clear_decay();
  if (!schedule.has_decay()) {
    if (!schedule.has_decay_steps() && !schedule.has_final_factor()) return OkStatus();
    return Mistake("schedule.decay_steps and schedule.final_factor need schedule.decay");
  }
  const bool is_exponential = schedule.decay() == "exponential";
  if (!is_exponential && schedule.decay() != "linear" && schedule.decay() != "cosine") {
    return Mistake("schedule.decay must be none, linear, cosine or exponential, not ",
                   Quote(schedule.decay()));
  }
  if (!schedule.has_final_factor()) schedule.set_final_factor(is_exponential ? 0.1 : 0);
  OARLOCK_TRY(
      CheckRange("schedule.final_factor", schedule.final_factor(), is_exponential ? 1e-9 : 0, 1));
  if (!schedule.has_decay_steps()) return OkStatus();
  return CheckRange("schedule.decay_steps, which includes the warm-up,", schedule.decay_steps(),
                    static_cast<double>(schedule.warmup_steps() + 1), kMostSteps);
}

Status SettleRates(pb::ScheduleConfig& schedule) {
  OARLOCK_TRY(CheckRange("schedule.warmup_steps", schedule.warmup_steps(), 0, kMostSteps));
  if (schedule.warmup_steps() == 0) schedule.clear_warmup_steps();
  OARLOCK_TRY(SettleDecay(schedule));
  if (!schedule.has_plateau_factor()) {
    return schedule.has_plateau_patience()
               ? Mistake("schedule.plateau_patience needs schedule.plateau_factor")
               : OkStatus();
  }
  if (!schedule.has_plateau_patience()) schedule.set_plateau_patience(1);
  OARLOCK_TRY(CheckRange("schedule.plateau_factor", schedule.plateau_factor(), 1e-6, 0.999));
  return CheckRange("schedule.plateau_patience", schedule.plateau_patience(), 1, kMostEvaluations);
}

Status SettleMetric(const pb::DataConfig& data, pb::EvaluationConfig& evaluation) {
  const bool is_regression = IsRegression(data, 0);
  if (!evaluation.has_metric()) evaluation.set_metric(is_regression ? "rmse" : "auc");
  const std::string& metric = evaluation.metric();
  if (metric == "rmse") return OkStatus();
  if (metric != "auc" && metric != "logloss" && metric != "group_auc") {
    return Mistake("evaluation.metric must be auc, logloss, group_auc or rmse, not ",
                   Quote(metric));
  }
  if (is_regression) return Mistake("evaluation.metric must be rmse in a regression, not ", metric);
  return metric == "group_auc" && !data.has_group()
             ? Mistake("evaluation.metric: group_auc needs data.group")
             : OkStatus();
}

Status SettleEvaluation(pb::Job& job) {
  pb::EvaluationConfig& evaluation = *job.mutable_evaluation();
  const bool is_asked_for = evaluation.ByteSizeLong() > 0;
  if (!is_asked_for && !job.schedule().has_plateau_factor()) return OkStatus();
  if (job.data().eval().empty() && !job.data().has_eval_fraction()) {
    return Mistake(is_asked_for ? "the evaluation section" : "schedule.plateau_factor",
                   " needs data.eval or data.eval_fraction");
  }
  if (evaluation.has_every_steps() && evaluation.has_every_epochs()) {
    return Mistake("give evaluation.every_steps or evaluation.every_epochs, not both");
  }
  if (!evaluation.has_every_steps() && !evaluation.has_every_epochs())
    evaluation.set_every_epochs(1);
  if (!evaluation.has_keep_best()) evaluation.set_keep_best(evaluation.has_patience());
  OARLOCK_TRY(
      evaluation.has_every_steps()
          ? CheckRange("evaluation.every_steps", evaluation.every_steps(), 1, kMostSteps)
          : CheckRange("evaluation.every_epochs", evaluation.every_epochs(), 1, kMostEvaluations));
  OARLOCK_TRY(CheckRange("evaluation.patience",
                         evaluation.has_patience() ? evaluation.patience() : 1, 1,
                         kMostEvaluations));
  OARLOCK_TRY(CheckRange("evaluation.min_delta", evaluation.min_delta(), 0, kMostSteps));
  return SettleMetric(job.data(), evaluation);
}

}  // namespace

Status SettleTraining(pb::Job& job) {
  OARLOCK_TRY(SettleRates(*job.mutable_schedule()));
  OARLOCK_TRY(SettleEvaluation(job));
  if (!IsByPartition(job.data())) return OkStatus();
  if (job.schedule().has_decay() && !job.schedule().has_decay_steps()) {
    return Mistake(
        "with data.order: by_partition, the job's length is not known ahead, so schedule.decay "
        "needs schedule.decay_steps");
  }
  if (!job.data().has_eval_fraction() || !job.evaluation().has_metric()) return OkStatus();
  return Mistake(
      "with data.order: by_partition, evaluations during training need data.eval, as each "
      "partition holds out other rows");
}

}  // namespace oarlock
