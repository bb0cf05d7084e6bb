#pragma once

#include <vector>

#include "data/order/holdout.h"

namespace oarlock {

// `files`, with only about `most` of the shards that have rows which pass `filter`. They are spread
// evenly over those rows, from the first to the last, as a sorted log has its rare class at one
// end. A file that keeps no shard keeps nothing but its place.
std::vector<pb::FileIndex> SpreadShards(const std::vector<pb::FileIndex>& files, RowFilter filter,
                                        int64_t most);

}  // namespace oarlock
