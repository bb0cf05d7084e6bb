#include "job/job_file.h"

#include "base/any_storage.h"
#include "checkpoint/address.h"
#include "job/check_range.h"
#include "job/job_course.h"
#include "job/job_data.h"
#include "job/job_model_settings.h"
#include "job/job_tables.h"
#include "job/job_training.h"
#include "job/job_yaml.h"
#include "job/schedule.h"
#include "kernels/optimizer.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// With nothing but one weight a key, `lr` is far from trained at Adagrad's usual rate. A job that
// goes on from one with another rate gets the usual one, which was once the default for all.
void ChooseSparseRate(Storage& storage, const pb::Job* saved, pb::Job& job) {
  constexpr float kRate = 0.2F;
  pb::OptimizerConfig& sparse = *job.mutable_optimizer()->mutable_sparse();
  if (job.model().type() != "lr" || sparse.has_lr() ||
      (sparse.has_type() && sparse.type() != "adagrad")) {
    return;
  }
  pb::Manifest parent;
  if (saved == nullptr && job.train().has_init_from()) {
    // Preflight tells why a parent cannot be read.
    const auto address = CheckpointAddress::Parse(storage, job.train().init_from());
    parent = FindModel(storage, address).value_or(pb::Manifest());
    saved = &parent.job();
  }
  if (saved == nullptr || saved->optimizer().sparse().lr() == kRate) sparse.set_lr(kRate);
}

Status SettleModel(WrittenJob& written) {
  pb::ModelConfig& model = *written.job.mutable_model();
  if (model.has_program()) {
    if (model.has_type() || model.has_embedding_dim() || !model.hidden().empty()) {
      return Mistake("model.program stands in place of model.type, embedding_dim and hidden");
    }
  } else if (!written.keys.contains("model.hidden")) {
    for (const int width : {64, 32}) model.add_hidden(width);
  }
  OARLOCK_TRY(CheckRange("the length of model.hidden", model.hidden_size(), 0, 64));
  for (const int width : model.hidden()) {
    OARLOCK_TRY(CheckRange("each of model.hidden", width, 1, 16384));
  }
  OARLOCK_TRY(CheckRange("model.embedding_dim", model.embedding_dim(), 1, 4096));
  OARLOCK_TRY(CheckRange("model.init_stddev", model.init_stddev(), 0, 1e6));
  pb::Optimizers& optimizers = *written.job.mutable_optimizer();
  for (const auto& [key, config, type] : {std::tuple{"dense", optimizers.mutable_dense(), "adam"},
                                          {"sparse", optimizers.mutable_sparse(), "adagrad"}}) {
    if (!config->has_type()) config->set_type(type);
    const Status status = CompleteOptimizer(*config);
    if (!status.ok()) return Mistake("optimizer.", key, ".", Message(status));
  }
  if (!optimizers.dense().has_decay()) return OkStatus();
  return Mistake("optimizer.dense.decay is only for tables; use weight_decay");
}

Status SettleRun(pb::Job& job) {
  const pb::TrainConfig& train = job.train();
  if (train.mode() != "sync" && train.mode() != "async") {
    return Mistake("train.mode must be sync or async, not ", Quote(train.mode()));
  }
  if (train.exact() && train.mode() == "async") {
    return Mistake(
        "train.exact needs train.mode: sync, as the order of async steps depends on timing");
  }
  if (!std::set<std::string>{"fp32", "tf32", "bf16"}.contains(train.precision())) {
    return Mistake("train.precision must be fp32, tf32 or bf16, not ", Quote(train.precision()));
  }
  pb::CheckpointConfig& checkpoint = *job.mutable_checkpoint();
  if (!checkpoint.has_every_seconds() && !checkpoint.has_every_steps())
    checkpoint.set_every_seconds(60);
  constexpr double kMostSteps = 1e15;
  constexpr double kMostSeconds = 1e7;
  const pb::RecoveryConfig& recovery = job.recovery();
  for (const Status& status : {
           CheckRange("train.epochs", train.epochs(), 1, 1e6),
           // A step's row count is all-reduced as a float.
           CheckRange("train.batch_size", train.batch_size(), 1, 1 << 24),
           CheckRange("train.lanes", train.lanes(), 1, 65536),
           CheckRange("train.max_steps", train.max_steps(), 0, kMostSteps),
           CheckRange("train.log_steps", train.log_steps(), 1, kMostSteps),
           CheckRange("train.max_staleness", train.max_staleness(), 0, 1e6),
           CheckRange("checkpoint.keep", checkpoint.keep(), 1, 1e6),
           CheckRange("checkpoint.every_steps",
                      checkpoint.has_every_steps() ? checkpoint.every_steps() : 1, 1, kMostSteps),
           CheckRange("checkpoint.every_seconds",
                      checkpoint.has_every_seconds() ? checkpoint.every_seconds() : 1, 0.001,
                      kMostSeconds),
           CheckRange("recovery.silence_seconds", recovery.silence_seconds(), 1, kMostSeconds),
           CheckRange("recovery.grace_seconds", recovery.grace_seconds(), 1, kMostSeconds),
           CheckRange("recovery.step_seconds", recovery.step_seconds(), 1, kMostSeconds),
       }) {
    OARLOCK_TRY(status);
  }
  return OkStatus();
}

Status Settle(Storage& storage, const std::string& folder, const JobContext& context,
              WrittenJob& written) {
  const pb::DataConfig& data = written.job.data();
  if (data.train().empty()) return Mistake("data.train is required: the files to train on");
  OARLOCK_TRY(SettlePaths(storage, folder, written.job));
  OARLOCK_TRY(SettleCourse(context, written.job));
  ChooseSparseRate(storage, context.saved, written.job);
  OARLOCK_TRY(SettleModel(written));
  OARLOCK_TRY(SettleNetwork(written));
  OARLOCK_TRY(SettleData(storage, context, written));
  OARLOCK_TRY(SettleTraining(written.job));
  OARLOCK_TRY(SettleRun(written.job));
  OARLOCK_TRY(SettleTables(context.saved, written.job));
  pb::TrainConfig& train = *written.job.mutable_train();
  if (context.saved != nullptr && !train.has_batch_size())
    TakeLength(context.saved->train(), train);
  // In time order, more passes over a small partition would only make the model forget.
  const bool are_epochs_open = !train.has_epochs() && !IsByPartition(data);
  const bool is_batch_open = !train.has_batch_size() && (are_epochs_open || IsByPartition(data));
  WriteOutDefaults(written.job);
  if (is_batch_open) train.clear_batch_size();
  if (is_batch_open && are_epochs_open) train.clear_epochs();
  pb::ModelConfig& model = *written.job.mutable_model();
  if (!model.has_program()) return OkStatus();
  if (model.program().empty()) return Mistake("model.program cannot be an empty path");
  model.set_program(FullPath(model.program(), folder));
  model.clear_type();
  model.clear_embedding_dim();
  return OkStatus();
}

}  // namespace

StatusOr<JobText> ReadJobText(Storage& storage, const std::string& path) {
  constexpr int64_t kMostBytes = int64_t{16} << 20;
  if (storage.Stat(path).value_or(FileInfo()).bytes > kMostBytes) {
    return Mistake(path, " is too large to be a job file");
  }
  StatusOr<std::string> text = storage.ReadAll(path);
  if (!text.ok()) return UnreadableFile(text.status());
  const std::string full = FullPath(path);
  return JobText{*std::move(text), full.substr(0, full.rfind('/') + 1)};
}

StatusOr<pb::Job> LoadJobFile(Storage& storage, const std::string& path,
                              const std::vector<std::string>& overrides,
                              const JobContext& context) {
  OARLOCK_ASSIGN(const JobText file, ReadJobText(storage, path));
  OARLOCK_ASSIGN(WrittenJob written, ParseJobYaml(file.text, path, overrides));
  OARLOCK_TRY(Annotate(Settle(storage, file.folder, context, written), path));
  return std::move(written.job);
}

}  // namespace oarlock
