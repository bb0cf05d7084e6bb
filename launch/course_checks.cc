#include "launch/course_checks.h"

#include "base/any_storage.h"
#include "checkpoint/address.h"
#include "data/files.h"
#include "data/partitions.h"
#include "engine/inheritance.h"
#include "launch/job_folder.h"
#include "launch/job_result.h"
#include "master/drift.h"
#include "master/lineage.h"
#include "proto/features.h"

namespace oarlock {
namespace {

Status AlreadyTrained(const std::string& what, const std::string& job_dir) {
  return Mistake(
      what, " is already trained; first go back to a checkpoint before it, with `oarlock rewind ",
      job_dir, "@WHEN`");
}

// So logs/2 counts as a part of logs/*/part-0.
std::string CutToDepthOf(const std::string& path, std::string entry) {
  while (std::ranges::count(entry, '/') > std::ranges::count(path, '/'))
    entry.resize(entry.rfind('/'));
  return entry;
}

// What `path` covers of `entry`, as an exclusion that reaches no further than the entry's folder.
// Of logs/*/junk, logs/2 has logs/2/junk.
std::optional<std::string> PartOf(const std::string& entry, const std::string& path) {
  const std::string root = RootOf(entry);
  if (Covers(path, entry)) return entry;
  const std::string start = CutToDepthOf(root, path);
  if (!Covers(start, root)) return std::nullopt;
  return root + path.substr(start.size());
}

Status CheckExcludedPath(const std::string& path, const pb::Manifest& saved,
                         PartitionHistory& history, JobPlan& plan) {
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
  OARLOCK_ASSIGN(const bool is_trained, history.IsTrained(path, saved));
  if (is_trained) return AlreadyTrained(path, plan.config.job_dir);
  for (const pb::DataPartition& partition : saved.data_partitions()) {
    if (partition.end_step() == 0 || partition.is_late() || !Covers(path, partition.entry()))
      continue;
    plan.notes.push_back(Cat("what was trained of partition ", Escape(partition.name()),
                             " stays in the model, unless you rewind first"));
  }
  // An entry may be excluded because it is missing; a file within one must exist.
  const bool exists = NamesAnything(path);
  for (const pb::DataPartition& partition : saved.parent().partitions()) {
    if (PartOf(partition.entry(), path)) return OkStatus();  // It may be a late file.
  }
  for (const std::string& entry : data.train()) {
    const std::optional<std::string> part = PartOf(entry, path);
    if (Covers(path, entry) || (exists && part && Covers(CutToDepthOf(*part, entry), *part)))
      return OkStatus();
  }
  return Mistake(path, " is no part of data.train");
}

void InheritExclusions(const pb::Manifest& parent, pb::DataConfig& data) {
  std::set<std::string> paths(data.exclude().begin(), data.exclude().end());
  for (const pb::DataPartition& partition : RecentPartitions(parent, /*skipped=*/0)) {
    if (std::ranges::count(data.train(), partition.entry()) > 0) continue;
    for (const std::string& path : parent.job().data().exclude()) {
      if (std::optional<std::string> part = PartOf(partition.entry(), path))
        paths.insert(*std::move(part));
    }
  }
  data.mutable_exclude()->Assign(paths.begin(), paths.end());
}

// It gives the job what that leaves open.
Status FindParent(Storage& storage, bool is_restart, JobPlan& plan) {
  pb::Job& job = plan.config.job;
  const CheckpointAddress address = CheckpointAddress::Parse(storage, job.train().init_from());
  const std::string job_dir = CanonicalDir(address.job_dir);
  if (job_dir == plan.config.job_dir)
    return Mistake("train.init_from is the job's own folder; give another --out");
  StatusOr<pb::Manifest> parent = FindModel(storage, address);
  OARLOCK_TRY(Annotate(parent.status(), "train.init_from"));
  OARLOCK_TRY(is_restart ? OkStatus()
                         : Annotate(CheckFit(storage, job.train().init_from(), ModelUse::kStart),
                                    "train.init_from"));
  // What the parent has left out of its partitions would otherwise pass for late files.
  if (IsByPartition(job.data())) InheritExclusions(*parent, *job.mutable_data());
  if (!Resets(job.train(), "statistics")) TakeFitted(parent->job().data(), *job.mutable_data());
  if (!job.train().has_batch_size()) TakeLength(parent->job().train(), *job.mutable_train());
  plan.notes.push_back(
      Cat("starting from ", job_dir, " at step ", WithCommas(parent->progress().step())));
  const auto find_again = [address]() -> StatusOr<pb::Manifest> {
    AnyStorage anywhere;
    StatusOr<pb::Manifest> found = FindModel(anywhere, address);
    OARLOCK_TRY(Annotate(found.status(), "train.init_from"));
    return found;
  };
  plan.config.parent = {CheckpointDir(job_dir), *std::move(parent), find_again};
  return OkStatus();
}

}  // namespace

Status PlanStart(Storage& storage, bool is_restart, JobPlan& plan) {
  MasterConfig& config = plan.config;
  OARLOCK_TRY(config.job.train().has_init_from() ? FindParent(storage, is_restart, plan)
                                                 : OkStatus());
  const auto history = std::make_shared<PartitionHistory>(config.job.data(), config.job_dir);
  pb::Manifest none;
  if (config.parent)
    TakeOver(config.parent->checkpoint_dir, config.parent->manifest, config.job, none);
  OARLOCK_TRY(CheckExclusions(none, *history, plan));
  OARLOCK_ASSIGN(config.train_files, history->files().First());
  if (!IsByPartition(config.job.data())) return OkStatus();
  OARLOCK_ASSIGN(const PartitionHistory::Review review, history->Compare(none));
  plan.notes.insert(plan.notes.end(), review.notes.begin(), review.notes.end());
  OARLOCK_TRY(CheckRewritten(review, is_restart, plan));
  return PlanPartitions(history, review.pending, plan);
}

Status CheckRewritten(const PartitionHistory::Review& review, bool is_restart, JobPlan& plan) {
  if (!is_restart && !review.rewritten.empty())
    return Error(StatusCode::kFailedPrecondition, review.rewritten[0]);
  plan.config.warnings = review.rewritten;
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

Status CheckExclusions(const pb::Manifest& saved, PartitionHistory& history, JobPlan& plan) {
  const pb::Job& job = plan.config.job;
  for (const std::string& path : job.data().exclude()) {
    if (std::ranges::count(saved.job().data().exclude(), path) > 0) continue;
    OARLOCK_TRY(Annotate(CheckExcludedPath(path, saved, history, plan), "data.exclude"));
  }
  for (const int64_t step : job.train().exclude_steps()) {
    if (step > saved.progress().step() ||
        std::ranges::count(saved.job().train().exclude_steps(), step) > 0)
      continue;
    return AlreadyTrained(Cat("train.exclude_steps: step ", step), plan.config.job_dir);
  }
  return OkStatus();
}

Status PlanPartitions(const std::shared_ptr<PartitionHistory>& history,
                      const std::vector<NextPartition>& pending, JobPlan& plan) {
  MasterConfig& config = plan.config;
  const auto list = [history](const std::string& entry, FileFinder& finder) -> StatusOr<Paths> {
    StatusOr<Paths> files = history->files().OfEntry(entry, finder);
    if (!absl::IsInvalidArgument(files.status())) return files;
    return Mistake(Message(files.status()), "; to go on without it, list it in data.exclude");
  };
  config.list_files = [list](const std::string& entry) {
    FileFinder finder;
    return list(entry, finder);
  };
  config.follow_data = [history](pb::Manifest& manifest) -> StatusOr<std::vector<NextPartition>> {
    OARLOCK_TRY(history->Locate(manifest).status());
    OARLOCK_ASSIGN(PartitionHistory::Review review, history->Compare(manifest));
    return std::move(review.pending);
  };
  FileFinder finder;
  for (const NextPartition& next : pending) {
    OARLOCK_TRY(IsRemote(next.entry) ? OkStatus() : list(next.entry, finder).status());
  }
  plan.notes.push_back(Cat(Count(std::ssize(pending), "partition"), " to come"));
  return OkStatus();
}

}  // namespace oarlock
