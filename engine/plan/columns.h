// How a program's feeds meet the columns of a job's data.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "framework/placement.h"
#include "proto/job.pb.h"

namespace oarlock {

// What a feed takes from a batch.
struct FeedSource {
  enum class Kind : uint8_t { kLabel, kDense, kRowCount, kWeight, kRowSeeds, kSparse, kValues };
  Kind kind;
  int feature = 0;  // For kSparse and kValues.
};

struct ColumnBinding {
  std::map<std::string, FeedSource> feeds;
  // For each table, the features whose keys it holds.
  std::vector<std::vector<int>> table_features;
  // A table's keys are replaced by their positions among its pulled rows. So a feature that has
  // other readers is copied first; the copies are numbered on from the data's own features.
  std::vector<int> copied_features;
};

// Adds a feed as the block's first op. Returns its name, which is `name` unless that is taken.
std::string AddFeed(std::string name, const Tensor& like, pb::BlockDesc& block);

// Also rewrites `program`, which has passed CheckProgram: the tables' lookups read their copies,
// and feeds of single labels and dense features become selections from the feed of all.
StatusOr<ColumnBinding> BindColumns(const pb::DataConfig& data, const Placement& placement,
                                    pb::ProgramDesc& program);

}  // namespace oarlock
