#pragma once

#include <future>
#include <map>
#include <thread>

#include "trainer/index_ahead.h"

namespace oarlock {

// Works through the files in order, on a thread of its own, which it stops and joins when it goes.
class IndexThread final : public IndexAhead {
 public:
  void Start(std::vector<pb::IndexTask> tasks, Indexer index) override;
  std::optional<pb::FileIndex> Take(const pb::IndexTask& task, const StillWanted& wanted) override;

 private:
  std::map<std::string, std::future<StatusOr<pb::FileIndex>>> results_;  // By the task's bytes.
  std::jthread thread_;
};

}  // namespace oarlock
