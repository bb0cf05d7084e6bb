#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/any_storage.h"
#include "data/partitions.h"
#include "launch/data_moves.h"
#include "launch/job_files.h"

namespace oarlock {

// Compares the partitions that a job has begun with the files that are there now. A file is known
// by its stamp, and else by its rows, so a partition is the same wherever it lies. It remembers
// what it has read, and is not thread-safe.
class PartitionHistory {
 public:
  struct Review {
    std::vector<NextPartition> pending;  // Late files first, and then the new entries.
    // For each partition whose files were replaced since it was trained: what to do about it.
    std::vector<std::string> rewritten;
    std::vector<std::string> notes;
  };

  PartitionHistory(const pb::DataConfig& data, const std::string& job_dir)
      : data_(data), files_(data, job_dir) {}

  const JobFiles& files() const { return files_; }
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
  // The partitions of one entry: the first, and then those of its late files.
  using Group = std::vector<pb::DataPartition*>;
  struct Finding {
    std::map<uint64_t, std::string> trained;  // The files that are there, by fingerprint.
    Paths untrained;
    std::string change;     // In words, if trained files were replaced.
    int64_t more_rows = 0;  // Those of `untrained`, less those of the trained files that are gone.
    Status listed;
  };

  static std::map<std::string, Group> GroupsOf(pb::Manifest& manifest);
  StatusOr<pb::DataFile> Read(const std::string& path);
  // Returns the rows that the entry has now.
  StatusOr<int64_t> RecordFiles(const std::string& entry, pb::DataPartition& partition);
  // With `trusts_names`, a file of a known name is not looked at.
  StatusOr<Finding> Examine(const std::string& entry, const Group& group,
                            bool trusts_names = false);
  // For each entry that the job has trained and that is elsewhere now: its new spelling.
  StatusOr<std::map<std::string, std::string>> FindMoved(pb::Manifest& manifest);
  // Adds a rewrite or a note to `review`, or else the late files to `late`.
  void Report(const pb::DataPartition& first, Finding found, std::vector<NextPartition>& late,
              Review& review);
  Status CompareOwn(pb::Manifest& manifest, Review& review);
  Status CompareParents(pb::Manifest& manifest, std::vector<NextPartition>& late, Review& review);

  pb::DataConfig data_;
  JobFiles files_;
  FileFinder finder_;
  AnyStorage storage_;
  DataMoves moves_;
  std::map<std::string, pb::DataFile> read_;  // By path.
};

}  // namespace oarlock
