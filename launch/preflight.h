#pragma once

#include <string>
#include <vector>

#include "framework/placement.h"
#include "master/master.h"

namespace oarlock {

struct JobRequest {
  std::string job_file;
  std::vector<std::string> overrides;
  std::string out;
  int trainers = 1;
  int pservers = 0;  // With none, the master's process holds the tables.
  bool trace = false;
};

struct JobPlan {
  MasterConfig config;
  Places places;

  std::vector<std::string> notes;  // For the user.
};

// Finds every mistake that can be found without training, and changes nothing in the job's folder.
StatusOr<JobPlan> Preflight(const JobRequest& request, const OpRegistry& ops, Storage& storage);

}  // namespace oarlock
