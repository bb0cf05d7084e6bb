#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/any_storage.h"
#include "data/files/partitions.h"
#include "preflight/data_moves.h"
#include "preflight/file_examiner.h"

namespace oarlock {

// Compares the partitions that a job and its parent have begun with the files that are there now. A
// partition is the same wherever it lies. Not thread-safe.
class PartitionHistory {
 public:
  struct Review {
    std::vector<NextPartition> pending;  // Late files first, and then the new entries.
    // For each partition whose files were replaced since it was trained: what to do about it.
    std::vector<std::string> rewritten;
    std::vector<std::string> notes;
  };

  PartitionHistory(const pb::DataConfig& data, const std::string& job_dir)
      : data_(data), examiner_(data, job_dir) {}

  const JobFiles& files() const { return examiner_.files(); }
  const DataMoves& moves() const { return moves_; }

  // Gives the manifest's partitions, files and exclusions the places that they have now. Returns
  // how many entries have moved.
  StatusOr<int64_t> Locate(pb::Manifest& manifest);
  // Call Locate first. It also brings the manifest's records of files up to date.
  StatusOr<Review> Compare(pb::Manifest& manifest);
  // Whether the model has rows of `path` that only a rewind can take out. Not so for files that
  // came later, nor for a partition that was rewritten. Call Locate first.
  StatusOr<bool> IsTrained(const std::string& path, pb::Manifest manifest);

 private:
  using Finding = FileExaminer::Finding;

  StatusOr<Finding> Examine(const std::string& entry, const PartitionGroup& group,
                            bool trusts_names = false);
  // For each entry that the job has trained and that is elsewhere now: its new spelling.
  StatusOr<std::map<std::string, std::string>> FindMoved(pb::Manifest& manifest);
  // Adds a rewrite or a note to `review`, or else the late files to `late`.
  void Report(const pb::DataPartition& first, bool can_rewind, Finding found,
              std::vector<NextPartition>& late, Review& review);
  Status CompareOwn(pb::Manifest& manifest, Review& review);
  Status CompareParents(pb::Manifest& manifest, std::vector<NextPartition>& late, Review& review);

  pb::DataConfig data_;
  FileExaminer examiner_;
  AnyStorage storage_;
  DataMoves moves_;
};

}  // namespace oarlock
