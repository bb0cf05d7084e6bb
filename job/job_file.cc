#include "job/job_file.h"

#include "base/any_storage.h"
#include "checkpoint/address.h"
#include "job/choices.h"
#include "job/data_rules.h"
#include "job/feature_rules.h"
#include "job/job_yaml.h"
#include "job/label_rules.h"
#include "job/model_rules.h"
#include "job/paths.h"
#include "job/training_rules.h"
#include "settings/checks.h"
#include "settings/given.h"

namespace oarlock {
namespace {

// `stored` is null for a job that starts afresh.
Status ApplyRules(Storage& storage, const JobContext& context, const StoredJob* stored,
                  pb::Job& job) {
  if (stored != nullptr) Inherit(*stored, job);
  if (stored != nullptr && !stored->is_resumed) ForgetAccumulatorsInOtherUnits(stored->job, job);
  DecideTuning(stored, job);
  OARLOCK_TRY(CompleteModel(stored, job));
  const pb::Optimizers given = job.optimizer();
  OARLOCK_TRY(CompleteOptimizers(job));
  OARLOCK_TRY(CompleteData(storage, context, stored, job));
  if (stored == nullptr && HasPlainMathematics(job.optimizer())) StartAtEvenOdds(job);
  CompleteScheduleKind(stored, given, job);
  OARLOCK_TRY(CheckNeeds(job));
  OARLOCK_TRY(CompleteTraining(stored, job));
  if (stored == nullptr && TunesItself(job)) OpenOptimizers(given, job);
  if (stored != nullptr && !stored->is_resumed) OpenTunedPenalty(stored->job, job);
  WriteOutDefaults(job);
  ForgetHowGiven(job);
  return OkStatus();
}

Status Complete(Storage& storage, const std::string& folder, const JobContext& context,
                pb::Job& job) {
  if (job.data().train().empty()) return Mistake("data.train is required: the files to train on");
  Normalize(job);
  OARLOCK_TRY(ResolvePaths(storage, folder, job));
  OARLOCK_TRY(NameFeatures(*job.mutable_data()));
  OARLOCK_TRY(CheckRanges(job));
  if (context.saved != nullptr) {
    const StoredJob resumed{*context.saved, /*is_resumed=*/true};
    return ApplyRules(storage, context, &resumed, job);
  }
  if (!job.train().has_init_from()) return ApplyRules(storage, context, nullptr, job);
  const StatusOr<pb::Manifest> parent =
      FindModel(storage, CheckpointAddress::Parse(storage, job.train().init_from()));
  if (IsTransient(parent.status())) return Annotate(parent.status(), "train.init_from");
  // Preflight tells why there is no parent.
  if (!parent.ok()) return ApplyRules(storage, context, nullptr, job);
  const StoredJob inherited{parent->job(), /*is_resumed=*/false};
  return ApplyRules(storage, context, &inherited, job);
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
  OARLOCK_TRY(Annotate(Complete(storage, file.folder, context, written.job), path));
  return std::move(written.job);
}

}  // namespace oarlock
