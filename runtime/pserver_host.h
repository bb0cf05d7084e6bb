// The lock that lets many threads share a pserver.
#pragma once

#include <mutex>

#include "pserver/worker.h"
#include "rpc/table_server.h"

namespace oarlock {

// Owns a pserver, and lets any thread call it.
class PserverHost final : public TableServer, public PserverWorker {
 public:
  PserverHost(Storage* storage, ThreadPool* pool)
      : PserverWorker(storage), pserver_(storage, pool, [] { return ReadMemoryLimits(); }) {}

  void Begin(CallEnvelope& call, AnswerListener* listener) override;
  void End(CallEnvelope& call) override;
  void WithPserver(absl::FunctionRef<void(Pserver&)> body) override;
  // Call it before each heartbeat. Publishes the tables' size, and readies memory for their growth.
  // Does nothing while the pserver is busy, so that a long load holds up no heartbeat.
  void Tend(Member& member);

 private:
  // Between Begin and End.
  struct OpenCall {
    CallEnvelope* call;
    AnswerListener* listener;  // Null once it has been told.
    bool is_submitted = false;
  };

  // Submits the calls that a save need not hold back, and tells of those that have a result.
  void Proceed();

  // Guards pserver_, and the results of its waiting calls. Tend must be able to give up on it after
  // a time, which Mutex cannot do.
  std::timed_mutex mutex_;
  std::vector<OpenCall> calls_;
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
  Status Receive() override {
    Status outcome;
    ServeOnThisThread(*server_, *call_, wanted_, [&](const Status& status) { outcome = status; });
    return outcome;
  }

 private:
  TableServer* server_;
  StillWanted wanted_;
  CallEnvelope* call_ = nullptr;
};

}  // namespace oarlock
