// The lock and the waits that let many threads share the master.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "master/master.h"

namespace oarlock {

class MasterHost final : public MasterForwarder<MasterHost> {
 public:
  // Until this is called, the master's calls fail as unavailable.
  void Open(std::unique_ptr<Master> master, const std::string& address);

  // Waits a moment for a task.
  StatusOr<pb::Task> NextTask(const pb::Caller& caller) override;
  // Lists the master's own process first.
  StatusOr<pb::JobStatus> GetStatus(const pb::Empty& request) override;

  void End(const Status& error);
  // Returns the job's exit status, or its error, once it is done.
  std::optional<StatusOr<int>> Tick();

  template <typename Request, typename Reply>
  StatusOr<Reply> Forward(StatusOr<Reply> (MasterApi::*method)(const Request&),
                          const Request& request) {
    const std::scoped_lock lock(mutex_);
    if (master_ == nullptr) return NotOpen();
    StatusOr<Reply> reply = (*master_.*method)(request);
    AnnounceTasks();
    return reply;
  }

 private:
  static Status NotOpen() { return absl::UnavailableError("it is still starting"); }
  void AnnounceTasks();

  std::mutex mutex_;  // Guards all below.
  std::condition_variable new_tasks_;
  std::unique_ptr<Master> master_;
  int64_t tasks_announced_ = 0;

  std::string address_;
};

}  // namespace oarlock
