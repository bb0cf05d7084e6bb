// The locks and waits that let many threads share a role's logic.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "master/master.h"
#include "pserver/worker.h"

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

class PserverHost final : public TableServer, public PserverWorker {
 public:
  PserverHost(Storage* storage, ThreadPool* pool)
      : PserverWorker(storage), pserver_(storage, pool, [] { return ReadMemoryLimits(); }) {}

  Status Serve(TableCall& call, const StillWanted& wanted) override;
  void Hold(absl::FunctionRef<void(Pserver&)> body) override;
  // Call it before each heartbeat. Publishes the tables' size, and readies memory for their growth.
  // Does nothing while the pserver is busy, so that a long load holds up no heartbeat.
  void Tend(Member& member);

 private:
  std::timed_mutex mutex_;  // Guards pserver_, and the results of its waiting calls.
  std::condition_variable_any answered_;
  Pserver pserver_;
  std::vector<int64_t> tended_sizes_;  // By record set.
};

// The transport to a pserver in the same process.
class LocalTransport final : public TableTransport {
 public:
  LocalTransport(TableServer* server, StillWanted wanted)
      : server_(server), wanted_(std::move(wanted)) {}

  Status Exchange(std::span<TableCall> calls) override {
    OARLOCK_CHECK(calls.size() == 1);
    return server_->Serve(calls[0], wanted_);
  }

 private:
  TableServer* server_;
  StillWanted wanted_;
};

}  // namespace oarlock
