#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "checkpoint/store.h"
#include "master/config.h"
#include "master/id_book.h"
#include "master/metrics_log.h"

namespace oarlock {

// The job that a folder holds, or a new one, with this run's settings.
struct OpenedJob {
  pb::Manifest committed;  // Empty for a new job.
  pb::Manifest baseline;
  std::vector<NextPartition> pending;
  std::vector<std::string> warnings;
};

// The master's only way to storage. Owns the claim on the job's folder, and the files that the
// master writes there. Its calls may block, so once the master runs, only chores make them, one at
// a time (see chores.h). After a failure, the folder still holds a whole checkpoint if it held one
// before.
class MasterFolder {
 public:
  // All three must outlive it.
  MasterFolder(const MasterConfig* config, Storage* storage, Clock* clock);

  Storage& storage() { return *storage_; }
  CheckpointStore& store() { return store_; }
  IdBook& ids() { return ids_; }
  MetricsLog& metrics() { return metrics_; }

  // As the store's. The folder is lost for good once it is gone, or another master has it.
  Status CheckOwned();
  // An error only if it is lost. It asks the storage, unless an object store has just answered.
  Status CheckNotLost();

  // From the latest checkpoint that needs none of `damaged_parts`. `job` has this run's settings.
  StatusOr<OpenedJob> OpenJob(pb::Job job, const std::set<std::string>& damaged_parts);
  // Takes on the ids of `baseline`, or if it has no parts, those that the job starts with. Returns
  // a warning for each part that is lost.
  StatusOr<std::vector<std::string>> OpenIds(const pb::Manifest& baseline,
                                             const std::optional<WarmStart>& parent);

  // Commits a manifest of the step that the last one has.
  Status Amend(const pb::Manifest& manifest, const Archive& archive) {
    // One more stays, as two are now of one step.
    return store_.Commit(manifest, manifest.job().checkpoint().keep() + 1, /*spared=*/"", archive);
  }

  // rejected.tsv must be rewound before it is appended to.
  Status RewindRejected(int64_t bytes);
  Status AppendRejected(const std::string& lines);
  Status SyncRejected();
  int64_t rejected_bytes() const { return rejected_bytes_; }

  // Replaces the lines of partitions.jsonl from line `first` on, and leaves those before in place.
  Status WritePartitions(size_t first, const std::vector<std::string>& lines);

 private:
  Status CheckBest(pb::Manifest& baseline, std::vector<std::string>& warnings);

  const MasterConfig& config_;
  Storage* storage_;
  Clock* clock_;
  CheckpointStore store_;
  IdBook ids_;
  MetricsLog metrics_;

  Status lost_;
  double checked_seconds_ = 0;

  std::unique_ptr<FileWriter> rejected_;
  int64_t rejected_bytes_ = 0;

  std::string partitions_;                 // What partitions.jsonl is to hold.
  std::vector<size_t> partition_ends_{0};  // Where each line starts, and the last one ends.
  size_t stored_partition_bytes_ = 0;      // How much of that the file is known to hold.
};

}  // namespace oarlock
