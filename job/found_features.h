// The features that data.find_features adds to those of the job file.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "proto/job.pb.h"

namespace oarlock {

// A sparse feature with a value for each of the number's fine buckets.
pb::SparseColumn ValuesOfNumber(const pb::DenseColumn& number, std::span<const double> boundaries);
// `members` name sparse features that have one value a row.
pb::SparseColumn CrossOf(std::vector<std::string> members);

// Does nothing if the name is taken. The sparse features are sorted before and after.
void AddFoundFeature(pb::SparseColumn feature, pb::DataConfig& data);

// Adds those of `stored` whose columns `data` still learns from.
void TakeFoundFeatures(const pb::DataConfig& stored, pb::DataConfig& data);

}  // namespace oarlock
