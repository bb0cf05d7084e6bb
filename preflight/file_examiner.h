#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/any_storage.h"
#include "job/job_files.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// The partitions of one entry: the first, and then those of its late files.
using PartitionGroup = std::vector<pb::DataPartition*>;

// Compares the files that an entry has now with the records of those that were trained. A file is
// known by its stamp, and else by its rows. It remembers what it has read, and is not thread-safe.
class FileExaminer {
 public:
  struct Finding {
    std::map<uint64_t, std::string> trained;  // The files that are there, by fingerprint.
    Paths untrained;
    std::vector<pb::TrainedFile*> gone;  // The group's records of files that are not there.
    int64_t more_rows = 0;               // Those of `untrained`, less those of `gone`.
    std::string change;                  // In words, if trained files were replaced.
    Status listed;
  };

  FileExaminer(const pb::DataConfig& data, const std::string& job_dir)
      : data_(data), files_(data, job_dir) {}

  const JobFiles& files() const { return files_; }

  // Passes over `exclusions` and what the group has left out, and brings the group's records up to
  // date. With `trusts_names`, a file of a known name is not looked at.
  StatusOr<Finding> Examine(const std::string& entry, const PartitionGroup& group, Paths exclusions,
                            bool trusts_names = false);
  // Records the untrained files as holding the rows of those that are gone.
  void Adopt(const Finding& found, pb::DataPartition& partition);

 private:
  StatusOr<pb::DataFile> Read(const std::string& path);
  // Returns the rows that the entry has now.
  StatusOr<int64_t> RecordFiles(const std::string& entry, const Paths& exclusions,
                                pb::DataPartition& partition);

  pb::DataConfig data_;
  JobFiles files_;
  FileFinder finder_;
  AnyStorage storage_;
  std::map<std::string, pb::DataFile> read_;  // By path.
};

}  // namespace oarlock
