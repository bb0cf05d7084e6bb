#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "master/master.h"

namespace oarlock {

// Lets many threads share the master. Owns it, its lock, and the thread that runs its chores
// outside that lock, so no call ever waits for storage. Thread-safe. The destructor waits for the
// chore that is running, and drops the rest.
class MasterHost final : public MasterForwarder<MasterHost> {
 public:
  ~MasterHost() override;

  // Until this is called, the master's calls fail as unavailable.
  void Open(std::unique_ptr<Master> master, const std::string& address);

  // Waits a moment for a task.
  StatusOr<pb::Task> NextTask(const pb::Caller& caller) override;
  // Lists the master's own process first.
  StatusOr<pb::JobStatus> GetStatus(const pb::Empty& request) override;

  void End(const Status& error);
  // Returns the job's exit status, or its error, once it is done.
  std::optional<StatusOr<int>> Tick();
  // If so, the destructor may never return.
  bool IsStuck();

  template <typename Request, typename Reply>
  StatusOr<Reply> Forward(StatusOr<Reply> (MasterApi::*method)(const Request&),
                          const Request& request) {
    const MutexLock lock(&mutex_);
    if (master_ == nullptr) return NotOpen();
    StatusOr<Reply> reply = (*master_.*method)(request);
    WakeWaiters();
    return reply;
  }

 private:
  static Status NotOpen() { return absl::UnavailableError("it is still starting"); }
  void WakeWaiters() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RunChores();

  Mutex mutex_;
  std::condition_variable new_tasks_;
  std::condition_variable new_chore_;
  std::unique_ptr<Master> master_ ABSL_GUARDED_BY(mutex_);
  int64_t tasks_announced_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;

  std::string address_;  // It is set once, before any call succeeds.
  std::jthread chores_;
};

}  // namespace oarlock
