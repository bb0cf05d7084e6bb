// The locks and waits that let many threads share a role's logic.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "master/master.h"
#include "pserver/pserver.h"
#include "rpc/member.h"

namespace oarlock {

class MasterHost final : public MasterApi {
 public:
  explicit MasterHost(bool holds_tables) : holds_tables_(holds_tables) {}

  // Until this is called, the master's calls fail as unavailable.
  void Open(std::unique_ptr<Master> master, const std::string& address);

  StatusOr<pb::JoinReply> Join(const pb::JoinRequest& r) override { return Call(&Master::Join, r); }
  StatusOr<pb::HeartbeatReply> Heartbeat(const pb::HeartbeatRequest& r) override {
    return Call(&Master::Heartbeat, r);
  }
  StatusOr<pb::Empty> FinishTask(const pb::TaskResult& r) override {
    return Call(&Master::FinishTask, r);
  }
  StatusOr<pb::DealReply> Deal(const pb::DealRequest& r) override { return Call(&Master::Deal, r); }
  StatusOr<pb::Empty> Reject(const pb::RejectRequest& r) override {
    return Call(&Master::Reject, r);
  }
  StatusOr<pb::RendezvousReply> Rendezvous(const pb::RendezvousRequest& r) override {
    return Call(&Master::Rendezvous, r);
  }
  StatusOr<pb::Empty> Stop(const pb::StopRequest& r) override { return Call(&Master::Stop, r); }
  // Waits a moment for a task.
  StatusOr<pb::Task> NextTask(const pb::Caller& caller) override;
  // Lists the master's own process first.
  StatusOr<pb::JobStatus> GetStatus(const pb::Empty& request) override;

  // Returns the job's exit status, or its error, once it is done.
  std::optional<StatusOr<int>> Tick();

 private:
  static Status NotOpen() { return absl::UnavailableError("it is still starting"); }

  template <typename Request, typename Reply>
  StatusOr<Reply> Call(StatusOr<Reply> (Master::*method)(const Request&), const Request& request) {
    const std::scoped_lock lock(mutex_);
    if (master_ == nullptr) return NotOpen();
    StatusOr<Reply> reply = (*master_.*method)(request);
    AnnounceTasks();
    return reply;
  }
  void AnnounceTasks();

  std::mutex mutex_;  // Guards all below.
  std::condition_variable new_tasks_;
  std::unique_ptr<Master> master_;
  int64_t tasks_announced_ = 0;
  bool holds_tables_;
  std::string address_;
};

class PserverHost final : public TableServer, public Worker {
 public:
  PserverHost(Storage* storage, ThreadPool* pool) : pserver_(storage, pool) {}

  Status Serve(TableCall& call, const StillWanted& wanted) override;
  Status Run(const pb::Task& task, Member& member, pb::TaskResult& result) override;
  // Call it before each heartbeat. Publishes the tables' size, and readies memory for their growth.
  // Does nothing while the pserver is busy, so that a long save holds up no heartbeat.
  void Tend(Member& member);

 private:
  std::timed_mutex mutex_;  // Guards pserver_, and the results of its waiting calls.
  std::condition_variable_any answered_;
  Pserver pserver_;
  std::vector<int64_t> tended_rows_;  // By table.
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
