// Each role as a process: its logic, wired to threads, gRPC, files and signals. Call HoldSignals
// first. SIGINT or SIGTERM stops the job at a checkpoint, but on SIGTERM one of several trainers
// only leaves. Each function returns the process's exit status.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "preflight/preflight.h"
#include "rpc/access.h"
#include "runtime/compute.h"

namespace oarlock {

class Monitor;
class StopSignal;

using StatusWatcher = std::function<void(const pb::JobStatus&)>;

// What a process keeps, however often it runs its role.
struct RoleContext {
  std::string listen = "127.0.0.1:0";  // HOST:PORT; for a trainer, HOST.
  Access access;
  StopSignal* signal = nullptr;
  Monitor* monitor = nullptr;
};

struct MasterOptions {
  // Runs the job's only trainer in this process too.
  std::optional<Compute> trainer;
  // Called many times a second. An error ends the job.
  std::function<Status(MasterApi&, const pb::JobStatus&)> tend;
};
StatusOr<int> RunMaster(const JobPlan& plan, const RoleContext& context,
                        const MasterOptions& options);

struct MemberOptions {
  pb::Role role = pb::TRAINER;
  std::string master;  // Its address, or the job's folder.
  int index = -1;      // Any free one.
  Compute compute;
  // Asked while the master is out of reach. If it is true, the member ends. May be null.
  std::function<bool()> has_job_ended;
};
StatusOr<int> RunMember(const RoleContext& context, const MemberOptions& options);

}  // namespace oarlock
