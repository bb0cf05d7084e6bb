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
  MasterHost(std::unique_ptr<Master> master, bool holds_tables)
      : master_(std::move(master)), holds_tables_(holds_tables) {}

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

  void SetAddress(const std::string& address);
  // Returns the job's exit status once it is done.
  std::optional<int> Tick();
  Status Error() {
    return Call([](Master& master) { return master.error(); });
  }

 private:
  template <typename Method, typename... Arguments>
  std::invoke_result_t<Method, Master&, const Arguments&...> Call(Method method,
                                                                  const Arguments&... arguments) {
    const std::scoped_lock lock(mutex_);
    const int64_t before = master_->tasks_given();
    auto reply = std::invoke(method, *master_, arguments...);
    if (master_->tasks_given() != before) new_tasks_.notify_all();
    return reply;
  }

  std::mutex mutex_;  // Guards all below.
  std::condition_variable new_tasks_;
  std::unique_ptr<Master> master_;
  bool holds_tables_;
  std::string address_;
};

class PserverHost final : public TableServer, public Worker {
 public:
  PserverHost(Storage* storage, ThreadPool* pool) : pserver_(storage, pool) {}

  Status Serve(TableCall& call, const StillWanted& wanted) override;
  Status Run(const pb::Task& task, Member& member, pb::TaskResult& result) override;
  // Does nothing while the pserver is busy, so that a long save holds up no heartbeat.
  void PublishTo(Member& member);

 private:
  std::timed_mutex mutex_;  // Guards pserver_, and the results of its waiting calls.
  std::condition_variable_any answered_;
  Pserver pserver_;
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
