// The commands that start jobs, or reach running ones: see commands.h.
#pragma once

#include "launch/job_handle.h"
#include "preflight/preflight.h"
#include "runtime/compute.h"
#include "runtime/security.h"

namespace oarlock {

// What `train` and the commands of the roles share.
struct ProcessOptions {
  ComputeOptions compute;
  Security security;
  std::string monitor;
};

struct TrainOptions {
  std::string on = "local";
  std::string hosts_file;
  bool dry_run = false;
  bool detach = false;
  int parent = 0;
};
StatusOr<int> TrainCommand(const JobRequest& request, const TrainOptions& options,
                           ProcessOptions process);

struct RoleOptions {
  std::string listen;  // Empty for loopback.
  std::string control_file;
  std::string master;
  int index = -1;
};
StatusOr<int> MasterCommand(JobRequest request, const RoleOptions& options,
                            const ProcessOptions& process);
StatusOr<int> MemberCommand(pb::Role role, const RoleOptions& options, ProcessOptions process);
// `run` takes the arguments of a role's command, and its certificates.
using RoleRunner = std::function<StatusOr<int>(std::vector<std::string>, TlsIdentity)>;
StatusOr<int> TetheredCommand(const RoleRunner& run);
StatusOr<int> CertsCommand(const std::string& folder);

StatusOr<int> StatusCommand(const JobAddress& address, bool json);
StatusOr<int> ScaleCommand(const JobAddress& address, const pb::ScaleRequest& request, bool wait);
StatusOr<int> StopCommand(const JobAddress& address, bool wait);
StatusOr<int> WaitCommand(const JobAddress& address);
StatusOr<int> LogsCommand(const JobAddress& address, const std::string& process);

}  // namespace oarlock
