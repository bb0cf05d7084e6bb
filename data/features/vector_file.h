// The file that a feature's init_from names: a column of ids, and one for each number of their
// vectors or one list of them all. It may be of any format that has columns.
#pragma once

#include <span>

#include <absl/functional/function_ref.h>

#include "base/storage.h"
#include "data/features/id_set.h"
#include "proto/job.pb.h"

namespace oarlock {

// Calls `take` on each row. With a `width` of 0, it reads only the ids. `ids` may be null.
Status ReadVectors(Storage& storage, const pb::DataConfig& data, const pb::SparseColumn& feature,
                   int width, IdSet* ids,
                   absl::FunctionRef<Status(uint64_t key, std::span<const float> vector)> take);

}  // namespace oarlock
