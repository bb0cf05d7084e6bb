#include "job/training_rules.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "checkpoint/tables.h"
#include "job/model_rules.h"
#include "proto/features.h"
#include "settings/checks.h"
#include "settings/given.h"

namespace oarlock {
namespace {

template <typename List>
void SortAndThin(List& list) {
  std::sort(list.begin(), list.end());
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

// A resumed job goes on excluding what it did.
void CompleteExclusions(const pb::Job* resumed, pb::Job& job) {
  auto& paths = *job.mutable_data()->mutable_exclude();
  auto& steps = *job.mutable_train()->mutable_exclude_steps();
  if (resumed != nullptr) {
    paths.MergeFrom(resumed->data().exclude());
    steps.MergeFrom(resumed->train().exclude_steps());
  }
  SortAndThin(paths);
  SortAndThin(steps);
}

void CompleteReset(pb::TrainConfig& train) {
  auto& parts = *train.mutable_reset();
  if (Resets(train, pb::RESET_WEIGHTS)) parts.Add(pb::RESET_TABLES);
  std::ranges::replace(parts, int{pb::RESET_WEIGHTS}, int{pb::RESET_DENSE});
  SortAndThin(parts);
}

// It leaves unset what is to be chosen from the number of rows: see job/choices.h.
void CompleteLength(const StoredJob* stored, pb::Job& job) {
  pb::TrainConfig& train = *job.mutable_train();
  // In time order, more passes over a small partition would only make the model forget.
  const bool is_by_partition = IsByPartition(job.data());
  const Given batch_size = HowGiven(train, "batch_size");
  if (stored == nullptr && train.tune()) return;
  if (stored != nullptr && train.tune() && !train.has_epochs()) {
    if (stored->is_resumed) train.set_epochs(stored->job.train().epochs());
    if (batch_size == Given::kOmitted) train.set_batch_size(stored->job.train().batch_size());
    if (!stored->is_resumed) return;
  }
  // A resumed job has chosen already, but a child can ask to choose for itself.
  if (stored != nullptr && !stored->is_resumed && batch_size == Given::kAsNull) stored = nullptr;
  if (stored != nullptr && batch_size != Given::kAsValue)
    train.set_batch_size(stored->job.train().batch_size());
  if (!train.has_epochs() && batch_size != Given::kAsValue) {
    if (stored != nullptr && (stored->is_resumed || !is_by_partition))
      train.set_epochs(stored->job.train().epochs());
    if (stored == nullptr && !is_by_partition) return;
  }
  train.set_epochs(train.epochs());
  if (!is_by_partition) train.set_batch_size(train.batch_size());
}

Status CompleteDecay(bool is_by_partition, pb::ScheduleConfig& schedule) {
  if (schedule.decay() == pb::DECAY_NONE) return OkStatus();
  if (schedule.decay() == pb::DECAY_EXPONENTIAL) {
    if (!schedule.has_final_factor()) schedule.set_final_factor(0.1);
    OARLOCK_TRY(CheckRange("schedule.final_factor", schedule.final_factor(), 1e-9, 1));
  }
  schedule.set_final_factor(schedule.final_factor());
  if (schedule.has_decay_steps()) {
    return CheckRange("schedule.decay_steps, which includes the warm-up,", schedule.decay_steps(),
                      static_cast<double>(schedule.warmup_steps() + 1), 1e15);
  }
  if (!is_by_partition) return OkStatus();
  return Mistake(
      "with data.order: by_partition, the job's length is not known ahead, so schedule.decay "
      "needs schedule.decay_steps");
}

Status CompleteMetric(const pb::DataConfig& data, pb::EvaluationConfig& evaluation) {
  // The usual one comes first.
  std::vector<pb::Metric> metrics = {pb::METRIC_AUC, pb::METRIC_LOGLOSS, pb::METRIC_GROUP_AUC,
                                     pb::METRIC_RMSE};
  if (IsRegression(data, 0)) metrics = {pb::METRIC_RMSE};
  if (IsMulticlass(data)) metrics = {pb::METRIC_LOGLOSS, pb::METRIC_ACCURACY};
  if (!evaluation.has_metric()) evaluation.set_metric(metrics[0]);
  if (std::ranges::count(metrics, evaluation.metric()) == 0) {
    const auto spell = [](std::string* text, pb::Metric metric) { *text += Spelling(metric); };
    return Mistake("evaluation.metric must be ", absl::StrJoin(metrics, " or ", spell),
                   IsRegression(data, 0) ? " in a regression" : " for this label", ", not ",
                   Spelling(evaluation.metric()));
  }
  return evaluation.metric() == pb::METRIC_GROUP_AUC && !data.has_group()
             ? Mistake("evaluation.metric: group_auc needs data.group")
             : OkStatus();
}

Status CompleteEvaluation(pb::Job& job) {
  const pb::DataConfig& data = job.data();
  pb::EvaluationConfig& evaluation = *job.mutable_evaluation();
  const bool is_asked_for = std::ranges::any_of(
      KeysOf(evaluation), [&](const KeyField& key) { return IsSet(evaluation, key); });
  if (!is_asked_for && !job.schedule().has_plateau_factor()) return OkStatus();
  if (data.eval().empty() && !data.has_eval_fraction()) {
    return Mistake(is_asked_for ? "the evaluation section" : "schedule.plateau_factor",
                   " needs data.eval or data.eval_fraction");
  }
  if (IsByPartition(data) && data.has_eval_fraction()) {
    return Mistake(
        "with data.order: by_partition, evaluations during training need data.eval, as each "
        "partition holds out other rows");
  }
  if (evaluation.has_every_steps() && evaluation.has_every_epochs())
    return Mistake("give evaluation.every_steps or evaluation.every_epochs, not both");
  if (!evaluation.has_every_steps() && !evaluation.has_every_epochs())
    evaluation.set_every_epochs(1);
  if (!evaluation.has_keep_best()) evaluation.set_keep_best(evaluation.has_patience());
  return CompleteMetric(data, evaluation);
}

Status CompleteTables(bool is_resumed, pb::TablesConfig& tables) {
  OARLOCK_TRY(tables.has_memory() ? BudgetBytes(tables).status() : OkStatus());
  const bool needs_tracking =
      Evicts(tables) || tables.admit_after() > 1 || tables.has_max_idle_steps();
  if (!tables.has_track_use()) tables.set_track_use(needs_tracking || tables.has_memory());
  if (tables.track_use() || !needs_tracking) return OkStatus();
  return Mistake(
      "admission and eviction need rows that track their use, and tables.track_use is false",
      is_resumed ? " in this folder's job. Start a new job from it, with train.init_from" : "");
}

Status CheckExact(const pb::Job& job) {
  if (!job.train().exact()) return OkStatus();
  const std::string_view source =
      HowGiven(job.train(), "exact") == Given::kOmitted
          ? ". This job takes train.exact from the one that it goes on from"
          : "";
  if (IsAsync(job)) {
    return Mistake(
        "train.exact needs train.mode: sync, as the order of async steps depends on timing",
        source);
  }
  if (job.tables().wire() == pb::WIRE_FP32) return OkStatus();
  return Mistake("train.exact needs tables.wire: fp32, as each trainer would round its own sums",
                 source);
}

}  // namespace

void DecideTuning(const StoredJob* stored, pb::Job& job) {
  pb::TrainConfig& train = *job.mutable_train();
  // `oarlock init` writes the key, and its file must serve for the other jobs too.
  const bool can_tune = !job.model().has_program() && !IsByPartition(job.data());
  // A child takes a tuned parent's values, and passes them on as tuned ones.
  const bool is_usual =
      stored == nullptr ? !train.has_epochs() : !stored->is_resumed && stored->job.train().tune();
  train.set_tune(can_tune && (train.has_tune() ? train.tune() : is_usual));
  if (stored == nullptr || stored->is_resumed || !IsByPartition(job.data())) return;
  if (!train.has_slices()) train.set_slices(stored->job.train().slices());
  // It would wipe out what the days add.
  OpenTunedPenalty(stored->job, job);
}

void OpenTunedPenalty(const pb::Job& parent, pb::Job& job) {
  pb::OptimizerConfig& sparse = *job.mutable_optimizer()->mutable_sparse();
  if (parent.train().tune() && sparse.table_l2() > 0 &&
      HowGiven(sparse, "table_l2") == Given::kOmitted)
    sparse.clear_table_l2();
}

void CompleteScheduleKind(const StoredJob* stored, const pb::Optimizers& given, pb::Job& job) {
  pb::ScheduleConfig& schedule = *job.mutable_schedule();
  if (schedule.has_decay()) return;
  const bool suits = stored != nullptr
                         ? !stored->is_resumed && stored->job.schedule().decay() != pb::DECAY_NONE
                         : !IsSpeltOut(given);
  const bool decays = job.train().tune() && suits && !schedule.has_plateau_factor();
  schedule.set_decay(decays ? pb::DECAY_LINEAR : pb::DECAY_NONE);
  // The latest rows come last, and must still be learned.
  if (decays && job.data().has_eval_time() && !schedule.has_final_factor())
    schedule.set_final_factor(0.2);
}

Status CompleteTraining(const StoredJob* stored, pb::Job& job) {
  const bool is_resumed = stored != nullptr && stored->is_resumed;
  CompleteExclusions(is_resumed ? &stored->job : nullptr, job);
  CompleteReset(*job.mutable_train());
  CompleteLength(stored, job);
  if (is_resumed) job.mutable_train()->set_slices(job.train().slices());
  pb::CheckpointConfig& checkpoint = *job.mutable_checkpoint();
  if (!checkpoint.has_every_seconds() && !checkpoint.has_every_steps())
    checkpoint.set_every_seconds(60);
  OARLOCK_TRY(CompleteDecay(IsByPartition(job.data()), *job.mutable_schedule()));
  OARLOCK_TRY(CompleteEvaluation(job));
  OARLOCK_TRY(CompleteTables(is_resumed, *job.mutable_tables()));
  return CheckExact(job);
}

}  // namespace oarlock
