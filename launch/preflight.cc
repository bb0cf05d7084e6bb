#include "launch/preflight.h"

#include <filesystem>

#include <absl/strings/str_join.h>

#include "checkpoint/tables.h"
#include "data/index.h"
#include "engine/model_plan.h"
#include "launch/course_checks.h"
#include "launch/job_course.h"
#include "launch/job_file.h"
#include "launch/job_folder.h"
#include "launch/job_model.h"
#include "master/resume.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Paths = std::vector<std::string>;

void NoteDifference(const Paths& these, const Paths& those, std::string_view what, JobPlan& plan) {
  constexpr size_t kMostNamed = 5;
  const std::set<std::string> known(those.begin(), those.end());
  Paths others;
  std::ranges::copy_if(these, std::back_inserter(others),
                       [&](const auto& path) { return !known.contains(path); });
  if (others.empty()) return;
  plan.notes.push_back(
      Cat("the job keeps the files it was created with; ", what, ": ",
          absl::StrJoin(std::span(others).first(std::min(others.size(), kMostNamed)), ", "),
          others.size() > kMostNamed ? Cat(" and ", others.size() - kMostNamed, " more") : ""));
}

Status PlanResume(const pb::Manifest& saved, Storage& storage, JobPlan& plan) {
  MasterConfig& config = plan.config;
  OARLOCK_TRY(CheckSameJob(saved.job(), config.job));
  Paths frozen;
  const pb::DataConfig& data = config.job.data();
  for (const pb::DataFile& file : saved.files()) {
    if (EndsPartition(saved) || IsExcluded(data, file.path()) || !IsIndexed(file)) continue;
    frozen.push_back(file.path());
    const StatusOr<FileInfo> info = storage.Stat(file.path());
    OARLOCK_TRY(IsTransient(info.status()) ? info.status() : OkStatus());
    if (!info.ok()) return Mistake("a file of the job is gone: ", Message(info.status()));
    if (info->stamp == file.stamp()) continue;
    OARLOCK_ASSIGN(const pb::FileIndex index,
                   IndexFile(storage, file.path(), data, {.cache_dir = CacheDir()}));
    OARLOCK_TRY(CheckSameFile(file, index.file()));
  }
  plan.notes.push_back(Cat("resuming from step ", WithCommas(saved.progress().step())));
  if (!IsByPartition(data)) {
    NoteDifference(config.train_files, frozen, "new files match data.train, and are not used",
                   plan);
    NoteDifference(frozen, config.train_files,
                   "these no longer match data.train, and are still used", plan);
  }
  config.train_files = frozen;
  return OkStatus();
}

}  // namespace

StatusOr<JobPlan> Preflight(const JobRequest& request, const OpRegistry& ops, Storage& storage) {
  JobPlan plan;
  MasterConfig& config = plan.config;
  config.sizes = {request.trainers, request.pservers};
  config.job_dir = CanonicalDir(request.out);
  std::error_code error;
  if (std::filesystem::exists(config.job_dir, error) &&
      !std::filesystem::is_directory(config.job_dir, error)) {
    return Mistake("--out must be a folder, but ", request.out, " is a file");
  }
  OARLOCK_ASSIGN(const CheckpointStore::Usable usable,
                 CheckpointStore(&storage, CheckpointDir(config.job_dir)).LatestUsable());
  const std::optional<pb::Manifest>& saved = usable.manifest;
  const JobContext context{config.job_dir, saved ? &saved->job() : nullptr};
  OARLOCK_ASSIGN(config.job, LoadJobFile(storage, request.job_file, request.overrides, context));
  if (request.trace) config.job.mutable_train()->set_trace(true);
  const pb::DataConfig& data = config.job.data();
  OARLOCK_TRY(CheckSizes(config.sizes, config.job.train()));

  const pb::Manifest* resumed = saved ? &*saved : nullptr;
  OARLOCK_TRY(CheckExclusions(resumed, context, plan));
  OARLOCK_TRY(!saved && config.job.train().has_init_from() ? FindParent(storage, plan)
                                                           : OkStatus());
  const StatusOr<Paths> matching = FirstFiles(data, context);
  OARLOCK_TRY(saved ? OkStatus() : matching.status());  // A resumed job has its own list.
  config.train_files = matching.value_or(Paths());
  OARLOCK_ASSIGN(config.eval_files, ListFiles(data.eval(), "data.eval", context));
  OARLOCK_TRY(saved ? PlanResume(*saved, storage, plan) : OkStatus());
  OARLOCK_ASSIGN(config.model, ModelOfJob(ops, storage, config.job, resumed));
  const StatusOr<ModelPlan> model = PlanModel(ops, config.model, data);
  OARLOCK_TRY(
      Annotate(model.status(),
               "model." + std::string(config.job.model().has_program() ? "program" : "type")));
  plan.places = model->placement.places;
  constexpr int kLeastRowsToMeasure = 8;
  if (const pb::TrainConfig& train = config.job.train();
      model->placement.measures_batches() && train.has_batch_size() &&
      train.batch_size() < kLeastRowsToMeasure * train.lanes()) {
    plan.notes.push_back(Cat("warning: batch norm gets its statistics from only ",
                             train.batch_size() / train.lanes(),
                             " rows of a lane; raise train.batch_size, or lower train.lanes"));
  }
  OARLOCK_ASSIGN(const Tables tables, MakeTables(config.job, model->placement));
  OARLOCK_TRY(MakeBudget(config.job.tables(), tables).status());
  OARLOCK_TRY(CheckParent(ops, plan));
  for (const auto& [files, read_as] :
       {std::pair{&config.train_files, data}, {&config.eval_files, EvaluationData(data)}}) {
    for (const std::string& path : *files) {
      OARLOCK_TRY(FindLayout(storage, path, read_as, Labels::kRequired).status());
    }
  }
  OARLOCK_TRY(IsByPartition(data) ? PlanPartitions(resumed, context, plan) : OkStatus());
  return plan;
}

}  // namespace oarlock
