#pragma once

#include <functional>
#include <optional>

#include "base/status.h"
#include "proto/master.pb.h"

namespace oarlock {

// Indexes the next partition's files beside the training of the present one. One thread calls it.
class IndexAhead {
 public:
  // The number is a task's position among those that were started together.
  using Indexer = std::function<StatusOr<pb::FileIndex>(const pb::IndexTask&, int, StillWanted)>;

  virtual ~IndexAhead() = default;
  // Gives up what was started before.
  virtual void Start(std::vector<pb::IndexTask> tasks, Indexer index) = 0;
  // Waits for it. None if it was not started, has failed, or is no longer wanted.
  virtual std::optional<pb::FileIndex> Take(const pb::IndexTask& task,
                                            const StillWanted& wanted) = 0;
};

}  // namespace oarlock
