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
  bool overwrite = false;
  // A master goes on with a run that was checked when it began. What has happened to the data since
  // must not end it, as it would not have ended an unbroken run.
  bool is_restart = false;
};

struct JobPlan {
  MasterConfig config;
  Places places;
  // Whether the job in the folder is to go first.
  enum class Replaces : uint8_t { kNothing, kUnclaimedJob, kAnyJob };
  Replaces replaces = Replaces::kNothing;

  std::vector<std::string> notes;  // For the user.
};

// Finds every mistake that can be found without training, and changes nothing in the job's folder.
StatusOr<JobPlan> Preflight(const JobRequest& request, const OpRegistry& ops, Storage& storage);

// Makes the folder ready for the plan. The caller must know that no job runs there.
Status PrepareFolder(Storage& storage, const JobPlan& plan);

}  // namespace oarlock
