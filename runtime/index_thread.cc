#include "runtime/index_thread.h"

namespace oarlock {

void IndexThread::Start(std::vector<pb::IndexTask> tasks, Indexer index) {
  thread_ = {};
  results_.clear();
  std::vector<std::promise<StatusOr<pb::FileIndex>>> promises(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i)
    results_[tasks[i].SerializeAsString()] = promises[i].get_future();
  thread_ = std::jthread([tasks = std::move(tasks), index = std::move(index),
                          promises = std::move(promises)](const std::stop_token& stop) mutable {
    const auto wanted = [&] {
      return stop.stop_requested() ? absl::AbortedError("given up") : OkStatus();
    };
    for (int i = 0; i < std::ssize(tasks) && wanted().ok(); ++i)
      promises[i].set_value(index(tasks[i], i, wanted));
  });
}

std::optional<pb::FileIndex> IndexThread::Take(const pb::IndexTask& task,
                                               const StillWanted& wanted) {
  constexpr std::chrono::milliseconds kPoll(50);
  auto result = results_.extract(task.SerializeAsString());
  if (!result) return {};
  while (result.mapped().wait_for(kPoll) != std::future_status::ready) {
    if (!wanted().ok()) return {};
  }
  StatusOr<pb::FileIndex> index = result.mapped().get();
  return index.ok() ? std::optional(*std::move(index)) : std::nullopt;
}

}  // namespace oarlock
