// The job file's data section, in its canonical form. Loading that form again changes nothing.
#pragma once

#include "job/job_file.h"
#include "job/job_yaml.h"

namespace oarlock {

// The format, the targets, and all else that the files decide. It ends with SettleFeatures.
Status SettleData(Storage& storage, const JobContext& context, WrittenJob& written);

// Folds the features' names, and moves numbers that go into buckets to the sparse features.
Status NameFeatures(pb::DataConfig& data);

// Checks and sorts the named features, and clears the settings that change nothing. The job's
// optimizers must be complete.
Status SettleFeatures(pb::Job& job);

// The `split` of a feature whose lists come as such, not as text.
inline constexpr const char* kListSplit = "\x1f";

}  // namespace oarlock
