#include "launch/course_checks.h"

#include "base/any_storage.h"
#include "checkpoint/address.h"
#include "data/files.h"
#include "data/partitions.h"
#include "engine/inheritance.h"
#include "launch/job_folder.h"
#include "proto/features.h"

namespace oarlock {
namespace {

Status AlreadyTrained(const std::string& what, const std::string& job_dir) {
  return Mistake(
      what, " is already trained; first go back to a checkpoint before it, with `oarlock rewind ",
      job_dir, "@WHEN`");
}

Status CheckExcludedPath(const std::string& path, const pb::Manifest& saved, JobPlan& plan) {
  const auto is_touched = [&](const std::string& entry) {
    return Covers(path, entry) || Covers(entry, path);
  };
  const auto is_covered = [&](const pb::DataFile& file) { return Covers(path, file.path()); };
  const pb::DataConfig& data = plan.config.job.data();
  const int64_t step = saved.progress().step();
  const bool is_under_way = std::ranges::any_of(saved.files(), is_covered) && !EndsPartition(saved);
  if (is_under_way && step > CurrentPartition(saved).first_step()) {
    plan.notes.push_back(
        Cat("excluding ", Escape(path), " from step ", WithCommas(step + 1),
            " on; what was trained of it stays in the model, unless you rewind first"));
  }
  if (is_under_way) return OkStatus();
  for (const pb::DataPartition& partition : saved.data_partitions()) {
    if (partition.end_step() > 0 && is_touched(partition.entry()))
      return AlreadyTrained(path, plan.config.job_dir);
  }
  // An entry may be excluded because it is missing; a file within one must exist.
  const bool exists = ExpandFiles(path).ok();
  for (const std::string& entry : data.train()) {
    if (Covers(path, entry) || (exists && Covers(entry, path))) return OkStatus();
  }
  return Mistake(path, " is no part of data.train");
}

}  // namespace

Status FindParent(Storage& storage, JobPlan& plan) {
  pb::Job& job = plan.config.job;
  const CheckpointAddress address = CheckpointAddress::Parse(storage, job.train().init_from());
  const std::string job_dir = CanonicalDir(address.job_dir);
  if (job_dir == plan.config.job_dir)
    return Mistake("train.init_from is the job's own folder; give another --out");
  StatusOr<pb::Manifest> parent = FindModel(storage, address);
  OARLOCK_TRY(Annotate(parent.status(), "train.init_from"));
  if (!Resets(job.train(), "statistics")) TakeFitted(parent->job().data(), *job.mutable_data());
  if (!job.train().has_batch_size()) TakeLength(parent->job().train(), *job.mutable_train());
  plan.notes.push_back(
      Cat("starting from ", job_dir, " at step ", WithCommas(parent->progress().step())));
  plan.config.parent = {CheckpointDir(job_dir), *std::move(parent)};
  return OkStatus();
}

Status CheckParent(const OpRegistry& ops, JobPlan& plan) {
  const MasterConfig& config = plan.config;
  if (!config.parent) return OkStatus();
  const StatusOr<Inheritance> inheritance =
      Inheritance::Plan(&ops, &config.job, config.model, &config.parent->manifest);
  OARLOCK_TRY(Annotate(inheritance.status(), "train.init_from"));
  for (const std::string& note : inheritance->Notes()) plan.notes.push_back(note);
  return OkStatus();
}

Status CheckExclusions(const pb::Manifest* saved, const JobContext& context, JobPlan& plan) {
  const pb::Manifest& before = saved != nullptr ? *saved : pb::Manifest::default_instance();
  const pb::Job& job = plan.config.job;
  for (const std::string& path : job.data().exclude()) {
    if (std::ranges::count(before.job().data().exclude(), path) > 0) continue;
    OARLOCK_TRY(Annotate(CheckExcludedPath(path, before, plan), "data.exclude"));
  }
  for (const int64_t step : job.train().exclude_steps()) {
    if (step > before.progress().step() ||
        std::ranges::count(before.job().train().exclude_steps(), step) > 0)
      continue;
    return AlreadyTrained(Cat("train.exclude_steps: step ", step), context.job_dir);
  }
  return OkStatus();
}

Status PlanPartitions(const pb::Manifest* saved, const JobContext& context, JobPlan& plan) {
  MasterConfig& config = plan.config;
  config.train_files.clear();
  config.list_files = [job_dir = context.job_dir](const std::string& entry) {
    google::protobuf::RepeatedPtrField<std::string> entries;
    *entries.Add() = entry;
    StatusOr<std::vector<std::string>> files = ListFiles(entries, "data.train", {job_dir});
    if (!absl::IsInvalidArgument(files.status())) return files;
    return decltype(files)(
        Mistake(Message(files.status()), "; to go on without it, list it in data.exclude"));
  };
  const std::vector<std::string> pending =
      PendingEntries(config.job.data(), saved != nullptr ? *saved : pb::Manifest());
  for (const std::string& entry : pending) {
    OARLOCK_TRY(IsRemote(entry) ? OkStatus() : config.list_files(entry).status());
  }
  plan.notes.push_back(Cat(Count(std::ssize(pending), "partition"), " to come"));
  return OkStatus();
}

}  // namespace oarlock
