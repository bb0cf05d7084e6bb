#include "preflight/resume_checks.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/str_join.h>

#include "checkpoint/address.h"
#include "checkpoint/part.h"
#include "data/formats/spool.h"
#include "data/order/index.h"
#include "master/resume.h"
#include "master/verdicts.h"
#include "preflight/course_checks.h"
#include "proto/features.h"
#include "runtime/job_folder.h"
#include "runtime/job_result.h"
#include "settings/resume.h"

namespace oarlock {
namespace {

std::string LastName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string SomeOf(const Paths& paths) {
  constexpr size_t kMostNamed = 5;
  const auto named = std::span(paths).first(std::min(paths.size(), kMostNamed));
  return Cat(Escape(absl::StrJoin(named, ", ")),
             paths.size() > kMostNamed ? Cat(" and ", paths.size() - kMostNamed, " more") : "");
}

Paths Without(Paths these, const Paths& those) {
  const std::set<std::string> known(those.begin(), those.end());
  std::erase_if(these, [&](const std::string& path) { return known.contains(path); });
  return these;
}

// Whether `address` is the job's parent at another place. If nothing is there, nothing is mistaken.
bool IsSameParent(Storage& storage, const pb::Parent& parent, const std::string& address) {
  const CheckpointAddress named = CheckpointAddress::Parse(storage, address);
  const auto has_it = [&](const CheckpointAddress& where) {
    const StatusOr<pb::Manifest> model = FindModel(storage, where);
    return model.ok() && ModelDigest(*model) == parent.model_digest();
  };
  // It may have trained on since.
  return has_it(named) || (!named.when && has_it({named.job_dir, Cat(parent.step())})) ||
         !FindModel(storage, {named.job_dir}).ok();
}

// What the job took its first values from is not read again, so it only has to be the same thing,
// moved or copied.
void KeepSources(Storage& storage, const pb::Manifest& saved, pb::Job& job) {
  const auto has_moved = [](const std::string& before, const std::string& now) {
    return before != now && !now.empty() && LastName(before) == LastName(now);
  };
  const std::string& parent = saved.job().train().init_from();
  if (has_moved(parent, job.train().init_from()) &&
      IsSameParent(storage, saved.parent(), job.train().init_from()))
    job.mutable_train()->set_init_from(parent);
  const pb::DataConfig& data = saved.job().data();
  for (pb::SparseColumn& feature : *job.mutable_data()->mutable_sparse()) {
    const int position = FindSparse(data, feature.name());
    if (position < 0 || !has_moved(data.sparse(position).init_from(), feature.init_from()))
      continue;
    const std::string& before = data.sparse(position).init_from();
    const StatusOr<uint64_t> checksum = FileChecksum(storage, before);
    if (!checksum.ok() || checksum == FileChecksum(storage, feature.init_from()))
      feature.set_init_from(before);
  }
}

// The manifest's files that training still has to read.
Paths NeededFiles(const pb::Manifest& saved, const pb::DataConfig& data) {
  Paths paths;
  for (const pb::DataFile& file : saved.files()) {
    if (!EndsPartition(saved) && !IsExcluded(data, file.path()) && IsIndexed(file))
      paths.push_back(file.path());
  }
  return paths;
}

Status CheckNeededFiles(Storage& storage, const pb::Manifest& saved, JobPlan& plan) {
  const pb::DataConfig& data = plan.config.job.data();
  plan.config.train_files = NeededFiles(saved, data);
  const std::set<std::string> needed(plan.config.train_files.begin(),
                                     plan.config.train_files.end());
  for (const pb::DataFile& file : saved.files()) {
    if (!needed.contains(file.path())) continue;
    const StatusOr<FileInfo> info = storage.Stat(file.path());
    OARLOCK_TRY(IsTransient(info.status()) ? info.status() : OkStatus());
    if (!info.ok()) return Mistake("a file of the job is gone: ", Message(info.status()));
    if (info->stamp == file.stamp()) continue;
    OARLOCK_ASSIGN(const pb::FileIndex index,
                   IndexFile(storage, file.path(), data, {.cache_dir = CacheDir()}));
    OARLOCK_TRY(CheckSameFile(file, index.file()));
  }
  return OkStatus();
}

// For a shuffled job: finds among `matching` the files that data.train no longer has by their old
// paths, and has the master follow them.
Status LocateFiles(Storage& storage, const Paths& matching, pb::Manifest& saved, JobPlan& plan) {
  pb::DataConfig& data = *plan.config.job.mutable_data();
  const Paths needed = NeededFiles(saved, data);
  const Paths missing = Without(needed, matching);
  if (missing.empty()) return OkStatus();
  std::multimap<uint64_t, std::string> others;  // By fingerprint.
  for (const std::string& path : Without(matching, needed)) {
    const StatusOr<pb::FileIndex> index = IndexFile(storage, path, data, {.cache_dir = CacheDir()});
    OARLOCK_TRY(IsTransient(index.status()) ? index.status() : OkStatus());
    if (index.ok()) others.emplace(index->file().fingerprint(), path);
  }
  DataMoves moves;
  std::map<std::string, std::string> places;
  for (const std::string& path : missing) places[path] = "";
  for (const pb::DataFile& file : saved.files()) {
    const auto found = others.lower_bound(file.fingerprint());
    if (!places.contains(file.path()) || !others.contains(file.fingerprint())) continue;
    moves.Learn(file.path(), places[file.path()] = found->second);
    others.erase(found);
  }
  // One that was not found by its content has changed or is excluded, at its new place.
  for (auto& [path, place] : places) {
    if (place.empty()) place = storage.Stat(path).ok() ? path : moves.PlaceOf(path).value_or(path);
  }
  moves.FollowExclusions(data);
  plan.config.follow_data = [moves, places](pb::Manifest& manifest) {
    for (pb::DataFile& file : *manifest.mutable_files()) {
      if (places.contains(file.path())) file.set_path(places.at(file.path()));
    }
    if (manifest.has_job()) moves.FollowExclusions(*manifest.mutable_job()->mutable_data());
    return std::vector<NextPartition>();
  };
  return plan.config.follow_data(saved).status();
}

// A shuffled job's order of rows is fixed by the files that it began with.
Status CheckSameList(const StatusOr<Paths>& matching, const Paths& own) {
  OARLOCK_TRY(matching.status());
  if (const Paths more = Without(*matching, own); !more.empty()) {
    return Mistake(
        "data.train has files that the job did not begin with: ", SomeOf(more),
        ". A shuffled job cannot take them in. To go on without them, list them in "
        "data.exclude. To train them, start a job of only those with train.init_from, or start "
        "anew with --overwrite");
  }
  const Paths fewer = Without(own, *matching);
  if (fewer.empty()) return OkStatus();
  return Mistake(
      "the job trains files that data.train no longer has, or that data.eval takes from it: ",
      SomeOf(fewer),
      ". Name them in data.train, or leave them out from here on with data.exclude, or start anew "
      "with --overwrite");
}

Status ResumeShuffled(Storage& storage, bool is_restart, pb::Manifest& saved, JobPlan& plan) {
  MasterConfig& config = plan.config;
  const auto list = [&] { return JobFiles(config.job.data(), config.job_dir).First(); };
  OARLOCK_TRY(LocateFiles(storage, list().value_or(Paths()), saved, plan));
  PartitionHistory none(config.job.data(), config.job_dir);
  OARLOCK_TRY(CheckExclusions(saved, none, plan));
  OARLOCK_TRY(CheckNeededFiles(storage, saved, plan));
  Status same = CheckSameList(list(), config.train_files);
  if (same.ok() || !is_restart) return same;
  config.warnings.push_back("this run keeps the files that it began with, but " + Message(same));
  return OkStatus();
}

// Empty if the job has not reached a limit that keeps it from all further partitions.
std::string LimitReached(const pb::Job& job, const pb::Manifest& saved) {
  if (HasStoppedEarly(job, saved.verdicts()))
    return "evaluation.patience has ended the job; raise it, or set it to null";
  return job.train().has_max_steps() && saved.progress().step() >= job.train().max_steps()
             ? "the job has reached train.max_steps; raise it, or set it to null"
             : "";
}

// Returns whether any partition is to come.
StatusOr<bool> ResumePartitions(Storage& storage, bool is_restart, pb::Manifest& saved,
                                JobPlan& plan) {
  MasterConfig& config = plan.config;
  const auto history = std::make_shared<PartitionHistory>(config.job.data(), config.job_dir);
  OARLOCK_ASSIGN(const int64_t moved, history->Locate(saved));
  if (moved > 0)
    plan.notes.push_back(Cat("known as trained under another path: ", Count(moved, "partition")));
  history->moves().FollowExclusions(*config.job.mutable_data());
  OARLOCK_TRY(CheckExclusions(saved, *history, plan));
  OARLOCK_ASSIGN(const PartitionHistory::Review review, history->Compare(saved));
  OARLOCK_TRY(CheckNeededFiles(storage, saved, plan));
  plan.notes.insert(plan.notes.end(), review.notes.begin(), review.notes.end());
  OARLOCK_TRY(PlanPartitions(history, review.pending, plan));
  OARLOCK_TRY(CheckRewritten(review, is_restart, plan));
  if (is_restart) return !review.pending.empty();
  if (review.pending.empty()) return false;
  const auto& listed = saved.job().data().train();
  const std::set<std::string> before(listed.begin(), listed.end());
  const auto added = std::ranges::find_if(review.pending, [&](const NextPartition& next) {
    return !next.late_files.empty() || !before.contains(next.entry);
  });
  if (const std::string limit = LimitReached(config.job, saved); !limit.empty()) {
    if (added == review.pending.end()) {
      plan.notes.push_back("none of them is trained, as " + limit);
      return false;
    }
    return Mistake(Escape(added->late_files.empty() ? added->entry : added->late_files[0]),
                   " would not be trained, as ", limit,
                   ", or start a new job of only the new entries with train.init_from");
  }
  const pb::DataPartition& last = CurrentPartition(saved);
  if (IsAccepted(config.job.data(), last, ":gate")) return true;
  OARLOCK_TRY(CheckGate(
      storage, config.job_dir, saved,
      Cat("No further partition is trained on it. Go back with `oarlock rewind ", config.job_dir,
          "@WHEN`, and correct or exclude what was wrong; or go on from this model with "
          "data.accept: ",
          Escape(last.name()), ":gate")));
  return true;
}

Status CheckChangesApply(Storage& storage, const pb::Job& job, const pb::Manifest& saved,
                         const std::string& job_dir) {
  const auto end_of = [&](const pb::Job& of) {
    return EndStep(of.train(), saved, EpochRows(saved));
  };
  const int64_t step = saved.progress().step();
  if (step < end_of(job) && !HasStoppedEarly(job, saved.verdicts())) return OkStatus();
  // From a damaged checkpoint, the job goes back and has steps to train again.
  for (const pb::Part& part : saved.parts()) {
    if (absl::IsDataLoss(PartReader::Open(storage, CheckpointDir(job_dir), part).status()))
      return OkStatus();
  }
  // A job that was cut short may be ended where it stands by a lower limit.
  if (step == end_of(saved.job()) && step > end_of(job)) {
    return Mistake("the job has trained ", Count(step, "step"),
                   ", but train.epochs and train.max_steps now ask for ", WithCommas(end_of(job)),
                   ". To keep its model, set them as in ", UsedJobPath(job_dir),
                   ". For the shorter training, give --overwrite or another --out");
  }
  const std::vector<std::string> changes = ChangesToTraining(saved.job(), job);
  if (changes.empty()) return OkStatus();
  return Mistake("the job has no step left to train, so this would change nothing: ",
                 absl::StrJoin(changes, "; "),
                 ". To train anew with it, give --overwrite or another --out. To train on with it, "
                 "raise the limit that ended the job, such as train.epochs");
}

// The rows that are held out by time can neither be left out nor be held out again.
Status CheckTimeSplit(const pb::Manifest& saved, const pb::Job& job, const std::string& job_dir) {
  const pb::Job& before = saved.job();
  if (!job.data().has_eval_time() || saved.progress().step() == 0) return OkStatus();
  if (!job.data().exclude().empty() &&
      !std::ranges::equal(job.data().exclude(), before.data().exclude()))
    return Mistake(
        "a job with data.eval_time cannot add to data.exclude; start anew with --overwrite");
  if (!saved.has_latest_rows() ||
      (job.train().epochs() == before.train().epochs() &&
       job.evaluation().SerializeAsString() == before.evaluation().SerializeAsString())) {
    return OkStatus();
  }
  return Mistake("the job has gone on to train the rows that it held out, so train.epochs and its ",
                 "evaluation cannot change. First go back with `oarlock rewind ", job_dir, "@",
                 kEvaluatedTag, "`, or start anew with --overwrite");
}

// A job by partition takes newer side tables for the rows that it has still to train.
Status CheckSideTables(const pb::Job& saved, bool has_rows_to_come, JobPlan& plan) {
  pb::DataConfig& data = *plan.config.job.mutable_data();
  for (int i = 0; i < data.join_size(); ++i) {
    pb::Join& join = *data.mutable_join(i);
    if (join.digest() == saved.data().join(i).digest()) continue;
    if (!IsByPartition(data)) {
      return Mistake(
          join.file(), " has changed since the job was created. Put the file back, or ",
          "start anew with --overwrite. To serve the model with the new table, give it to ",
          "`oarlock export --join`");
    }
    plan.notes.push_back(Cat("the side table ", Escape(join.file()),
                             " has changed, and counts from ",
                             has_rows_to_come ? "here" : "the next partition", " on"));
    if (!has_rows_to_come) join.set_digest(saved.data().join(i).digest());
  }
  return OkStatus();
}

}  // namespace

Status PlanResume(Storage& storage, bool is_restart, pb::Manifest& saved, JobPlan& plan) {
  pb::Job& job = plan.config.job;
  KeepSources(storage, saved, job);
  OARLOCK_TRY(CheckSameJob(saved.job(), job));
  OARLOCK_TRY(CheckTimeSplit(saved, job, plan.config.job_dir));
  plan.notes.push_back(Cat("resuming from step ", WithCommas(saved.progress().step())));
  bool has_partitions_to_come = false;
  if (IsByPartition(job.data())) {
    OARLOCK_ASSIGN(has_partitions_to_come, ResumePartitions(storage, is_restart, saved, plan));
  } else {
    OARLOCK_TRY(ResumeShuffled(storage, is_restart, saved, plan));
  }
  if (is_restart) return OkStatus();
  OARLOCK_TRY(CheckSideTables(saved.job(), has_partitions_to_come, plan));
  OARLOCK_TRY(has_partitions_to_come ? OkStatus()
                                     : CheckChangesApply(storage, job, saved, plan.config.job_dir));
  return job.evaluation().keep_best()
             ? CheckBestModel(storage, CheckpointDir(plan.config.job_dir), saved)
             : OkStatus();
}

}  // namespace oarlock
