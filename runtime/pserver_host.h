// The lock and the waits that let many threads share a pserver.
#pragma once

#include <condition_variable>
#include <mutex>

#include "pserver/worker.h"

namespace oarlock {

// Owns a pserver, and lets any thread call it. A call that is no longer wanted is withdrawn, and
// changes nothing.
class PserverHost final : public TableServer, public PserverWorker {
 public:
  PserverHost(Storage* storage, ThreadPool* pool)
      : PserverWorker(storage), pserver_(storage, pool, [] { return ReadMemoryLimits(); }) {}

  Status Serve(CallEnvelope& call, const StillWanted& wanted) override;
  void ServeRemote(CallEnvelope& call, const StillWanted& wanted,
                   absl::FunctionRef<void(const Status&)> reply) override;
  void WithPserver(absl::FunctionRef<void(Pserver&)> body) override;
  // Call it before each heartbeat. Publishes the tables' size, and readies memory for their growth.
  // Does nothing while the pserver is busy, so that a long load holds up no heartbeat.
  void Tend(Member& member);

 private:
  Status Await(CallEnvelope& call, const StillWanted& wanted,
               std::unique_lock<std::timed_mutex>& lock);

  // Guards pserver_, and the results of its waiting calls. Tend must be able to give up on it after
  // a time, which Mutex cannot do.
  std::timed_mutex mutex_;
  std::condition_variable_any answered_;
  int held_back_ = 0;                        // The calls that wait for a save to catch up.
  std::vector<const CallEnvelope*> remote_;  // Those that have not had their reply.
  Pserver pserver_;
  std::vector<int64_t> tended_sizes_;  // By record set.
};

// The transport to a pserver in the same process. The two share their threads, so the pserver could
// gain nothing by working ahead, and does all of a call's work in Receive.
class LocalTransport final : public TableTransport {
 public:
  LocalTransport(TableServer* server, StillWanted wanted)
      : server_(server), wanted_(std::move(wanted)) {}

  Status Send(std::span<CallEnvelope* const> calls) override {
    OARLOCK_CHECK(calls.size() == 1);
    call_ = calls[0];
    call_->is_in_process = true;
    return OkStatus();
  }
  Status Receive() override { return server_->Serve(*call_, wanted_); }

 private:
  TableServer* server_;
  StillWanted wanted_;
  CallEnvelope* call_ = nullptr;
};

}  // namespace oarlock
