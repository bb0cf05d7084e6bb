// The files in a job's folder through which commands find the job, and each other.
#pragma once

#include <optional>
#include <string>

#include "base/descriptor.h"
#include "base/storage.h"
#include "proto/master.pb.h"

namespace oarlock {

struct MasterConfig;

std::string CanonicalDir(const std::string& dir);
inline std::string UsedJobPath(const std::string& job_dir) { return job_dir + "/job.used.yaml"; }
inline std::string LogPath(const std::string& job_dir, const std::string& process) {
  return Cat(job_dir, "/logs/", process, ".log");
}

// Makes the folder, and holds it until the descriptor closes. A Mistake if a job runs there. This
// only keeps a user from launching twice; generations are what fence a master.
StatusOr<Descriptor> ClaimLaunch(Storage& storage, const std::string& job_dir);
bool IsLaunched(const std::string& job_dir);
Status CheckNoMasterAnswers(Storage& storage, const std::string& job_dir);

// Records the settings and the program that the job runs with.
Status RecordJob(Storage& storage, const MasterConfig& config);
Status RecordSettings(Storage& storage, const std::string& job_dir, const pb::Job& job);

struct MasterContact {
  std::string address;
  int pid = 0;
};
Status PublishMaster(Storage& storage, const std::string& job_dir, const MasterContact& contact);
std::optional<MasterContact> FindMaster(Storage& storage, const std::string& job_dir);
// Removes the record, unless it is a later master's.
void RetractMaster(Storage& storage, const std::string& job_dir, const MasterContact& contact);

// From the job's master; if none answers, from what the folder holds.
StatusOr<pb::JobStatus> ReadJobStatus(Storage& storage, const std::string& job_dir);

}  // namespace oarlock
