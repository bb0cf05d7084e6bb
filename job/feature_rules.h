// The rules between the keys of each feature. They need no file.
#pragma once

#include "base/status.h"
#include "proto/job.pb.h"

namespace oarlock {

// Names the features that have no name, and moves numbers that go into buckets to the sparse
// features. The data section must be normalized.
Status NameFeatures(pb::DataConfig& data);

// Bases each feature's own optimizer on optimizer.sparse, unless it has a type. If `stored` has
// one of that type for the feature, what the job file omits is left to be inherited from there, as
// optimizer.sparse may since have been tuned. `stored` may be null.
void DeriveOptimizers(const pb::Job* stored, pb::Job& job);

// A job with no feature, or with two of one name, is a Mistake.
Status SortFeatures(pb::DataConfig& data);

// Checks and sorts the named features, and writes out their ruled defaults. A second call changes
// nothing.
Status CompleteFeatures(pb::Job& job);

}  // namespace oarlock
