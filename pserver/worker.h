#pragma once

#include "pserver/pserver.h"
#include "rpc/member.h"

namespace oarlock {

// Carries out the master's tasks for a pserver that is also serving calls. A subclass owns the
// pserver and its lock. A save takes that lock for one tablet at a time, so that steps go on beside
// it. Run is called from one thread.
class PserverWorker : public Worker {
 public:
  explicit PserverWorker(Storage* storage) : storage_(storage) {}

  // The worker must outlive what `member` spawns.
  Status Run(const pb::Task& task, Member& member, pb::TaskResult& result) final;

 private:
  // Runs `body` while nothing else uses the pserver.
  virtual void WithPserver(absl::FunctionRef<void(Pserver&)> body) = 0;

  StatusOr<pb::Part> Write(const Pserver::Cut& cut, const pb::SaveTask& task);

  Storage* storage_;
};

}  // namespace oarlock
