// What a job file may tell ssh, and which variables go to the hosts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "proto/job.pb.h"

namespace oarlock {

// A job file may come from someone else. So it is a Mistake unless all of `arguments` are known to
// run no command, write no file, and lend the hosts nothing of the user's.
Status CheckSshOptions(const std::vector<std::string>& arguments);

using Variables = std::map<std::string, std::string>;

// The job's own `cluster_env`, and those of this process's variables that its processes need.
Variables VariablesForHosts(const pb::Job& job, const std::string& job_dir, Variables cluster_env);

}  // namespace oarlock
