// What is recorded of each partition, and which of it is worth a warning.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/status.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// The partitions that one is compared with.
inline constexpr int kComparedPartitions = 7;

// The last of those that the parent and then the job began, in order and up to that many, but for
// the `skipped` latest. Partitions of late files that are not counted come along all the same.
enum class LateFiles : uint8_t { kCounted, kNotCounted };
std::vector<pb::DataPartition> RecentPartitions(const pb::Manifest& manifest, int skipped,
                                                LateFiles late = LateFiles::kCounted);

// The rows of `partition` that lie in files which `earlier` had too, under any name.
int64_t RepeatedRows(const pb::DataPartition& partition, const pb::DataPartition& earlier);

// For a message: " of" and the label's name, or nothing if the job has one label.
std::string OfLabel(const pb::DataConfig& data, int label);
// The surveyed rows that have that label.
int64_t LabelledRows(const pb::Survey& survey, int label);
// Empty if the model was untrained.
const pb::Figures& FiguresOf(const pb::Survey& survey, int label);

Status MergeSurvey(const pb::Survey& part, pb::Survey& sum);

// About the manifest's last partition, from what is known of it so far. They name it.
std::vector<std::string> DriftWarnings(const pb::Manifest& manifest);

// Stores those warnings in the last partition's record.
void NoteDrift(pb::Manifest& manifest);

// These two bring that record up to date, warnings included: once the manifest's files are indexed,
// and once they are trained. They do nothing to a manifest with no partition.
void NotePartitionFiles(pb::Manifest& manifest);
void NotePartitionEnd(pb::Manifest& manifest);

nlohmann::ordered_json ToJson(const pb::DataConfig& data, const pb::DataPartition& partition);

}  // namespace oarlock
