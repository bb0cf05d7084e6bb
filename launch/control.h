// Roles under a scheduler that replaces any process that it ends, and that steers the job through a
// file. There, SIGTERM asks only that process to go: the job pauses at a checkpoint if it must, and
// the others wait for the replacement. The master records the job's end in the job's folder, so
// that a process that starts later ends too.
#pragma once

#include "launch/roles.h"

namespace oarlock {

// The control file gives the job's folder and the sizes, in place of those of `request`.
StatusOr<int> RunControlledMaster(const std::string& control_file, const JobRequest& request,
                                  const RoleContext& context);
// One that finds no master for the grace period exits with 3, and is not to be replaced.
StatusOr<int> RunControlledMember(const std::string& control_file, const RoleContext& context,
                                  MemberOptions options);

}  // namespace oarlock
