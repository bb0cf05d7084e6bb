#include "preflight/preflight.h"

#include "checkpoint/address.h"
#include "checkpoint/tables.h"
#include "data/formats/layout.h"
#include "engine/plan/model_plan.h"
#include "engine/plan/use_check.h"
#include "job/job_file.h"
#include "kernels/registry.h"
#include "preflight/course_checks.h"
#include "preflight/job_model.h"
#include "preflight/resume_checks.h"
#include "proto/features.h"
#include "runtime/folder_setup.h"
#include "runtime/job_folder.h"
#include "runtime/job_result.h"

namespace oarlock {
namespace {

// Whether the folder holds nothing that training has made, and that could not be made again.
bool IsUnclaimed(Storage& storage, const std::string& job_dir,
                 const CheckpointStore::Usable& usable) {
  if (!usable.manifest || ReadJobEnd(storage, job_dir).value_or(JobEnd()).state == "finished")
    return false;
  const pb::Manifest& saved = *usable.manifest;
  const StatusOr<std::vector<std::string>> tags =
      CheckpointStore(&storage, CheckpointDir(job_dir)).Tags();
  if (saved.progress().step() > 0 || !saved.damaged_manifests().empty() || !usable.damage.empty() ||
      !tags.ok() || !tags->empty())
    return false;
  // Once the parent is gone, this may be the only copy of its weights.
  return !saved.has_parent() ||
         FindModel(storage, {saved.parent().job_dir(), Cat(saved.parent().step())}).ok();
}

// Without `saved`, it plans a new job, whatever the folder holds.
StatusOr<JobPlan> Plan(const JobRequest& request, const OpRegistry& ops, Storage& storage,
                       std::optional<pb::Manifest> saved) {
  JobPlan plan;
  MasterConfig& config = plan.config;
  config.sizes = {request.trainers, request.pservers};
  config.job_dir = CanonicalDir(request.out);
  const JobContext context{config.job_dir, saved ? &saved->job() : nullptr, request.is_restart,
                           &plan.notes};
  OARLOCK_ASSIGN(config.job, LoadJobFile(storage, request.job_file, request.overrides, context));
  if (request.trace) config.job.mutable_train()->set_trace(true);
  const pb::DataConfig& data = config.job.data();
  OARLOCK_TRY(CheckSizes(config.sizes, config.job.train()));

  const pb::Manifest* resumed = saved ? &*saved : nullptr;
  OARLOCK_TRY(saved ? PlanResume(storage, request.is_restart, *saved, plan)
                    : PlanStart(storage, request.is_restart, plan));
  OARLOCK_ASSIGN(config.eval_files, JobFiles(data, config.job_dir).Evaluated());
  OARLOCK_ASSIGN(config.model, ModelOfJob(ops, storage, config.job, resumed));
  config.build_model = [own = config.model](const pb::Job& job) -> StatusOr<pb::Model> {
    if (job.model().has_program()) return own;
    return BuiltInModelOfJob(BuiltinOps(), job);
  };
  const StatusOr<ModelPlan> model = PlanModel(ops, config.model, data);
  OARLOCK_TRY(
      Annotate(model.status(),
               "model." + std::string(config.job.model().has_program() ? "program" : "type")));
  if (config.job.model().has_program()) {
    OARLOCK_TRY(Annotate(CheckParametersAreUsed(ops, model->placement, config.model.main()),
                         "model.program"));
  }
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
  for (const auto& [files, labels] : {std::pair{&config.train_files, Labels::kRequired},
                                      {&config.eval_files, Labels::kEvaluated}}) {
    for (const std::string& path : *files) {
      OARLOCK_TRY(FindLayout(storage, path, data, labels).status());
    }
  }
  if (IsByPartition(data)) config.train_files.clear();
  return plan;
}

}  // namespace

StatusOr<JobPlan> Preflight(const JobRequest& request, const OpRegistry& ops, Storage& storage) {
  const std::string job_dir = CanonicalDir(request.out);
  if (storage.TraitsOf(job_dir).is_mounted && storage.KindOf(job_dir).value_or(NameKind()).is_file)
    return Mistake("--out must be a folder, but ", request.out, " is a file");
  const auto replace = [&](JobPlan::Replaces what) {
    StatusOr<JobPlan> plan = Plan(request, ops, storage, std::nullopt);
    if (plan.ok()) plan->replaces = what;
    return plan;
  };
  if (request.overwrite) return replace(JobPlan::Replaces::kAnyJob);
  OARLOCK_ASSIGN(const CheckpointStore::Usable usable,
                 CheckpointStore(&storage, CheckpointDir(job_dir)).LatestUsable());
  if (request.is_restart || !IsUnclaimed(storage, job_dir, usable))
    return Plan(request, ops, storage, usable.manifest);
  // What a failed run has fitted or listed may be the very cause of its failure.
  if (ReadJobEnd(storage, job_dir).value_or(JobEnd()).state != "failed") {
    if (StatusOr<JobPlan> resumed = Plan(request, ops, storage, usable.manifest); resumed.ok())
      return resumed;
  }
  return replace(JobPlan::Replaces::kUnclaimedJob);
}

Status PrepareFolder(Storage& storage, const JobPlan& plan) {
  const std::string& job_dir = plan.config.job_dir;
  OARLOCK_TRY(MakePrivateFolder(job_dir));
  if (plan.replaces == JobPlan::Replaces::kNothing) return OkStatus();
  if (plan.replaces == JobPlan::Replaces::kUnclaimedJob) {
    // When the plan was made, that job may still have been running.
    OARLOCK_ASSIGN(const CheckpointStore::Usable usable,
                   CheckpointStore(&storage, CheckpointDir(job_dir)).LatestUsable());
    if (!IsUnclaimed(storage, job_dir, usable))
      return Mistake("another job has trained in ", job_dir, " meanwhile; give another --out");
  }
  return RemoveJob(storage, job_dir);
}

}  // namespace oarlock
