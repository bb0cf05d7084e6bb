// The entries of data.train: their ranges, which of them are excluded, and their turns in a job
// that trains them one after another.
//
// Such a job goes over each partition as a job of only that entry would, with the count of steps
// and epochs running on. A warm start carries the same counts, so a chain of jobs trains alike.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/status.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// One entry for each value of each {FIRST..LAST} in `entry`, which are days, hours or whole
// numbers.
StatusOr<std::vector<std::string>> ExpandRanges(const std::string& entry);

// Whether `path` is `entry`, lies in it, or matches it.
bool Covers(const std::string& entry, const std::string& path);
bool IsExcluded(const pb::DataConfig& data, const std::string& path);
// Keeps the numbers of an excluded file's rows, with shards that readers pass over.
pb::FileIndex IndexOfExcluded(const pb::DataConfig& data, const pb::DataFile& file);
inline bool IsOfExcluded(const pb::Shard& shard) { return shard.locator().empty(); }

// The one that the manifest's files belong to. In a job with none, it starts at step 0.
inline const pb::DataPartition& CurrentPartition(const pb::Manifest& manifest) {
  return manifest.data_partitions().empty() ? pb::DataPartition::default_instance()
                                            : *manifest.data_partitions().rbegin();
}
// Where the job began the rows that it now trains: all of them, a partition, or the latest ones.
inline int64_t FirstStep(const pb::Manifest& manifest) {
  return std::max(CurrentPartition(manifest).first_step(), manifest.latest_rows().first_step());
}
inline int64_t FirstEpoch(const pb::Manifest& manifest) {
  return std::max(CurrentPartition(manifest).first_epoch(), manifest.latest_rows().first_epoch());
}

inline int64_t EpochsBegun(const pb::Progress& progress) {
  return progress.epoch() + (progress.epoch_row() > 0 ? 1 : 0);
}
inline bool IsIndexed(const pb::DataFile& file) {
  return file.fingerprint() != 0 || !file.stamp().empty();
}

// Those of `data` that the job has not begun, in order. None unless it goes by partition.
std::vector<std::string> PendingEntries(const pb::DataConfig& data, const pb::Manifest& manifest);

// What tells `entry` from the job's other entries; or the name for its late files.
std::string PartitionName(const pb::Manifest& manifest, const std::string& entry,
                          bool is_late = false);
// Whether data.accept names a partition, or the one whose late files it is, followed by `what`.
// So an acceptance that stays in a job file does not cover a later fault of another kind.
bool IsAccepted(const pb::DataConfig& data, const pb::DataPartition& partition,
                std::string_view what = "");

// The folder or file that holds all files of `entry`: the entry up to its first pattern.
std::string RootOf(const std::string& entry);
// Whether `path`, which may be a folder or a glob, leads to or into `entry`, by their names alone.
bool Reaches(const std::string& path, const std::string& entry);
// Notes that what `path` covers of the partition's entry is not to be trained later.
void LeaveOut(const std::string& path, pb::DataPartition& partition);
// The same for an entry of data.eval, unless that has the whole partition and so shares its files.
inline void HoldOut(const std::string& path, pb::DataPartition& partition) {
  if (!Covers(path, partition.entry()) && !Covers(path, partition.entry() + "/"))
    LeaveOut(path, partition);
}
// `file` must be one of `entry`.
pb::TrainedFile RecordOf(const std::string& entry, const pb::DataFile& file);
// Folds the next file, in the order of names, into the fingerprint of a partition.
uint64_t WithFile(uint64_t fingerprint, const pb::DataFile& file);

// A partition that a job has yet to train.
struct NextPartition {
  std::string entry;
  // If the job has trained the entry: the files that have come since. Otherwise empty.
  std::vector<std::string> late_files;
};

}  // namespace oarlock
