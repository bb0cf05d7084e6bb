// The checkpoints folder of a job: claimed generations, numbered manifests, and parts.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/storage.h"
#include "checkpoint/archive.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

inline std::string CheckpointDir(const std::string& job_dir) { return job_dir + "/checkpoints"; }

// Of the last checkpoint before a job trains the rows that data.eval_time holds out.
inline constexpr std::string_view kEvaluatedTag = "before-latest-rows";

Status FolderIsLost(const std::string& dir);

// The manifest is whole, and in the current format. kDataLoss if it is damaged.
StatusOr<pb::Manifest> ReadManifest(Storage& storage, const std::string& path);

inline bool ServesBest(const pb::Manifest& manifest) {
  return manifest.job().evaluation().keep_best() && manifest.verdicts().has_best() &&
         !manifest.verdicts().last_is_best();
}
// The job's model: `manifest`, or with evaluation.keep_best, the checkpoint that evaluated best.
pb::Manifest Served(pb::Manifest manifest);

inline bool EndsPartition(const pb::Manifest& manifest) {
  return !manifest.data_partitions().empty() && manifest.progress().step() > 0 &&
         manifest.data_partitions().rbegin()->end_step() == manifest.progress().step();
}

// The steps that the weights have seen, those of the job's ancestors included.
inline int64_t LifetimeSteps(const pb::Manifest& manifest) {
  return manifest.parent().steps() + manifest.progress().step();
}

// Owns a claim on the folder, which only writers need: any number of processes may read beside one.
// Not thread-safe. After a failed write, the latest checkpoint is the earlier one or the new one,
// and is whole.
class CheckpointStore {
 public:
  CheckpointStore(Storage* storage, std::string dir) : storage_(storage), dir_(std::move(dir)) {}

  const std::string& dir() const { return dir_; }

  // The paths of the committed manifests, oldest first, but for those that the job went back past.
  StatusOr<std::vector<std::string>> Manifests() const;
  // None if nothing was ever committed. A damaged manifest is an error.
  StatusOr<std::optional<pb::Manifest>> Latest() const;

  struct Usable {
    std::optional<pb::Manifest> manifest;  // It lists those that were passed over as damaged.
    std::vector<std::string> damage;       // What is wrong with the manifests that do not open.
  };
  // The latest that opens and needs none of `damaged_parts`. kDataLoss if there is none, unless
  // nothing was ever committed.
  StatusOr<Usable> LatestUsable(const std::set<std::string>& damaged_parts = {}) const;

  // Claims a generation above all others, which fences their masters.
  StatusOr<int64_t> Claim();
  // kPermissionDenied once a later generation is claimed. kDataLoss if the folder is no longer the
  // one that was claimed, as when it was removed or renamed, whatever is in its place by now.
  Status CheckOwned() const;
  // It is unique to this claim and view, so no process that has lost the folder overwrites a part.
  // It touches no storage, and any thread may call it once the claim is made.
  std::string PartName(int64_t view, int64_t step, std::string_view writer) const;
  // Makes `manifest` the latest; its parts must be synced. Then drops all but `keep` manifests, and
  // at least two stay: the latest ones, of which the oldest may give way to one that shares no part
  // with `manifest`. Those of the last checkpoint.keep_partitions partitions' ends stay too.
  // Parts that no manifest or tag names then go, but for `spared`. `archive` is the manifest's.
  Status Commit(const pb::Manifest& manifest, int keep, const std::string& spared = "",
                const Archive& archive = {});

  // Commits `earlier` again, and leaves the checkpoints of later steps behind.
  Status GoBackTo(pb::Manifest earlier);

  // Removes every checkpoint and tag. The claims stay, so that the next one fences their masters.
  Status Clear();

  // A tag is a copy of a manifest, which keeps its parts from being dropped.
  std::string TagPath(std::string_view name) const;
  StatusOr<std::vector<std::string>> Tags() const;
  // The job may be running. kNotFound if it has dropped that manifest.
  Status Tag(const std::string& manifest_path, std::string_view name);

 private:
  // The numbers of the files named `prefix` and a number, rising.
  StatusOr<std::vector<int64_t>> Numbers(std::string_view prefix) const;
  StatusOr<int64_t> Highest(std::string_view prefix) const;
  std::string Numbered(std::string_view prefix, int64_t number) const;
  Status CheckNeverTrained() const;
  Status StoreArchive(const Archive& archive, int64_t step);
  Status Prune(const pb::Manifest& latest, int keep, const std::string& spared);
  Status DropUnnamedParts(std::set<std::string> named);

  Storage* storage_;
  std::string dir_;
  int64_t generation_ = 0;
  std::string token_;             // Random, and stored in the claim.
  int64_t committed_number_ = 0;  // Of the last manifest that this claim has written.
  Archive stored_archive_;        // That of the last commit.
  std::vector<std::string> archive_parts_;
  int64_t archives_written_ = 0;
};

}  // namespace oarlock
