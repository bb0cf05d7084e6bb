#include "master/folder.h"

#include <algorithm>

#include "checkpoint/side_parts.h"
#include "job/choices.h"
#include "master/lineage.h"
#include "master/reject_log.h"
#include "master/resume.h"
#include "settings/resume.h"

namespace oarlock {

MasterFolder::MasterFolder(const MasterConfig* config, Storage* storage, Clock* clock)
    : config_(*config),
      storage_(storage),
      clock_(clock),
      store_(storage, CheckpointDir(config->job_dir)),
      ids_(storage, store_.dir()),
      metrics_(storage, clock, config->job_dir) {}

Status MasterFolder::CheckOwned() {
  Status owned = store_.CheckOwned();
  if (absl::IsPermissionDenied(owned) || absl::IsDataLoss(owned)) lost_ = owned;
  // The time is taken afterwards, or else a slow store would be asked before every chore.
  checked_seconds_ = clock_->NowSeconds();
  return owned;
}

Status MasterFolder::CheckNotLost() {
  // On a file system, a replaced master's lines would land among its successor's, in the files that
  // both have open. An object store is too slow to ask each time, and replaces only whole objects.
  constexpr double kTrustSeconds = 0.5;
  const bool is_trusted = storage_->TraitsOf(config_.job_dir).is_slow &&
                          clock_->NowSeconds() - checked_seconds_ <= kTrustSeconds;
  if (lost_.ok() && !is_trusted) CheckOwned().IgnoreError();
  return lost_;
}

StatusOr<OpenedJob> MasterFolder::OpenJob(pb::Job job, const std::set<std::string>& damaged_parts) {
  OARLOCK_ASSIGN(CheckpointStore::Usable usable, store_.LatestUsable(damaged_parts));
  OpenedJob opened;
  if (usable.manifest) opened.committed = *std::move(usable.manifest);
  pb::Manifest& manifest = opened.baseline = opened.committed;
  for (const std::string& text : usable.damage) {
    opened.warnings.push_back(
        Cat(text, "; going back to the checkpoint at step ", manifest.progress().step()));
  }
  if (manifest.has_job()) {
    TakeChoices(manifest.job(), job);
    OARLOCK_TRY(CheckSameJob(manifest.job(), job));
  } else {
    *manifest.mutable_model() = config_.model;
    for (const std::string& path : config_.train_files) manifest.add_files()->set_path(path);
    if (config_.parent)
      TakeOver(config_.parent->checkpoint_dir, config_.parent->manifest, job, manifest);
  }
  OARLOCK_ASSIGN(opened.pending, config_.follow_data(manifest));
  NoteExclusions(job, manifest);
  *manifest.mutable_job() = std::move(job);
  OARLOCK_TRY(StoreSideParts(*storage_, store_, manifest));
  OARLOCK_TRY(CheckBest(manifest, opened.warnings));
  return opened;
}

// A damaged best model stops only a job that is to serve it. Another job gives it up.
Status MasterFolder::CheckBest(pb::Manifest& baseline, std::vector<std::string>& warnings) {
  if (!baseline.verdicts().has_best()) return OkStatus();
  Status whole = CheckBestModel(*storage_, store_.dir(), baseline);
  if (baseline.job().evaluation().keep_best()) return whole;
  const std::string best =
      Cat("the best model, of step ", baseline.verdicts().best().progress().step());
  if (!absl::IsDataLoss(whole)) {
    warnings.push_back(best + ", is not the job's while evaluation.keep_best is off");
    return whole;
  }
  warnings.push_back(best + ", is damaged, and is given up");
  baseline.mutable_verdicts()->clear_best();
  return OkStatus();
}

StatusOr<std::vector<std::string>> MasterFolder::OpenIds(const pb::Manifest& baseline,
                                                         const std::optional<WarmStart>& parent) {
  if (!baseline.parts().empty()) return ids_.Open(baseline);
  OARLOCK_TRY(parent ? ids_.Begin(baseline.job(), &parent->manifest, parent->checkpoint_dir)
                     : ids_.Begin(baseline.job(), nullptr, ""));
  return std::vector<std::string>();
}

Status MasterFolder::RewindRejected(int64_t bytes) {
  const std::string path = RejectedPath(config_.job_dir);
  OARLOCK_ASSIGN(rejected_, storage_->Write(path, bytes));
  rejected_bytes_ = storage_->Stat(path).value_or(FileInfo()).bytes;
  return OkStatus();
}

Status MasterFolder::AppendRejected(const std::string& lines) {
  // The rewind has failed, and that has ended the job.
  if (rejected_ == nullptr) return OkStatus();
  OARLOCK_TRY(rejected_->Append(lines));
  rejected_bytes_ += std::ssize(lines);
  return OkStatus();
}

Status MasterFolder::SyncRejected() {
  return rejected_ != nullptr ? rejected_->Sync() : OkStatus();
}

Status MasterFolder::WritePartitions(size_t first, const std::vector<std::string>& lines) {
  partition_ends_.resize(first + 1);
  partitions_.resize(partition_ends_.back());
  const size_t kept = stored_partition_bytes_ =
      std::min(stored_partition_bytes_, partitions_.size());
  for (const std::string& line : lines) {
    partitions_ += line + "\n";
    partition_ends_.push_back(partitions_.size());
  }
  const std::string path = config_.job_dir + "/partitions.jsonl";
  if (kept == 0) {
    OARLOCK_TRY(storage_->Replace(path, partitions_));
  } else {
    OARLOCK_ASSIGN(const auto file, storage_->Write(path, static_cast<int64_t>(kept)));
    OARLOCK_TRY(file->Append(std::string_view(partitions_).substr(kept)));
    OARLOCK_TRY(file->Sync());
  }
  stored_partition_bytes_ = partitions_.size();
  return OkStatus();
}

}  // namespace oarlock
