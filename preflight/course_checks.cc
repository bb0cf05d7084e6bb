#include "preflight/course_checks.h"

#include <functional>

#include "base/any_storage.h"
#include "checkpoint/address.h"
#include "data/files/files.h"
#include "data/files/partitions.h"
#include "engine/restore/inheritance.h"
#include "master/lineage.h"
#include "proto/features.h"
#include "runtime/job_folder.h"
#include "runtime/job_result.h"

namespace oarlock {
namespace {

Status AlreadyTrained(const std::string& what, const std::string& job_dir) {
  return Mistake(
      what, " is already trained; first go back to a checkpoint before it, with `oarlock rewind ",
      job_dir, "@WHEN`");
}

// An entry may be excluded because it is missing; a file within one must exist.
bool IsPartOfAny(const std::string& path, const Paths& entries) {
  if (std::ranges::any_of(entries, std::bind_front(Covers, path))) return true;
  FileFinder finder;
  if (finder.NamesAnything(path) && std::ranges::any_of(entries, std::bind_front(Reaches, path)))
    return true;
  // Only their files tell whether two globs overlap.
  return std::ranges::any_of(finder.Expand(path).value_or(Paths()), [&](const std::string& file) {
    return std::ranges::any_of(entries,
                               [&](const std::string& entry) { return Covers(entry, file); });
  });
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
  Paths entries(data.train().begin(), data.train().end());
  // It may be a late file.
  for (const pb::DataPartition& partition : saved.parent().partitions())
    entries.push_back(partition.entry());
  return IsPartOfAny(path, entries) ? OkStatus() : Mistake(path, " is no part of data.train");
}

// No later job of a chain would train the rest of a day whose job was stopped, or is still running.
Status CheckParentIsDone(Storage& storage, const CheckpointAddress& address,
                         const pb::DataConfig& data) {
  if (address.when || !IsByPartition(data) ||
      ReadJobEnd(storage, address.job_dir).value_or(JobEnd()).state == "finished")
    return OkStatus();
  OARLOCK_ASSIGN(const std::optional<pb::Manifest> parent,
                 CheckpointStore(&storage, CheckpointDir(address.job_dir)).Latest());
  if (!parent || parent->data_partitions().empty()) return OkStatus();
  Paths rest = PendingEntries(parent->job().data(), *parent);
  if (!EndsPartition(*parent)) rest.insert(rest.begin(), CurrentPartition(*parent).entry());
  for (const std::string& entry : rest) {
    if (std::ranges::count(data.train(), entry) > 0) continue;
    return Mistake("the job in ", address.job_dir, " has yet to finish ", Escape(entry),
                   ". Wait for it, or run it again. To go on without the rest of its rows, name "
                   "its checkpoint as ",
                   address.job_dir, "@", parent->progress().step());
  }
  return OkStatus();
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
  if (!is_restart) {
    OARLOCK_TRY(
        Annotate(CheckFit(storage, job.train().init_from(), ModelUse::kStart), "train.init_from"));
    OARLOCK_TRY(Annotate(CheckParentIsDone(storage, address, job.data()), "train.init_from"));
  }
  if (!Resets(job.train(), pb::RESET_STATISTICS))
    TakeFitted(parent->job().data(), *job.mutable_data());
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
  if (config.parent) {
    TakeOver(config.parent->checkpoint_dir, config.parent->manifest, config.job, none);
    // An exclusion may stay in the job file of a chain after its day has passed.
    *none.mutable_job()->mutable_data()->mutable_exclude() =
        config.parent->manifest.job().data().exclude();
  }
  OARLOCK_TRY(IsByPartition(config.job.data()) ? history->Locate(none).status() : OkStatus());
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
    OARLOCK_TRY(AnyStorage().TraitsOf(next.entry).is_slow ? OkStatus()
                                                          : list(next.entry, finder).status());
  }
  plan.notes.push_back(Cat(Count(std::ssize(pending), "partition"), " to come"));
  return OkStatus();
}

}  // namespace oarlock
