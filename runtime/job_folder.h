// The files in a job's folder through which commands find the job, and each other.
#pragma once

#include <optional>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "base/descriptor.h"
#include "base/storage.h"
#include "proto/master.pb.h"
#include "rpc/access.h"

namespace oarlock {

struct MasterConfig;

// The one spelling of a job's folder, by which its processes and commands know each other.
std::string CanonicalDir(const std::string& dir);
// $OARLOCK_CACHE_DIR, or else oarlock in the user's cache folder; empty if there is none.
std::string CacheDir();
// What this user keeps about the job on this machine, wherever it runs.
std::string NotesDir(const std::string& job_dir);
// For logs, locks and secrets: the job's folder, unless that is not mounted.
std::string LocalDir(const std::string& job_dir);
inline std::string UsedJobPath(const std::string& job_dir) { return job_dir + "/job.used.yaml"; }
inline std::string ContactPath(const std::string& job_dir) { return job_dir + "/master.json"; }
inline std::string LogPath(const std::string& job_dir, const std::string& process) {
  return Cat(LocalDir(job_dir), "/logs/", process, ".log");
}

// A JSON file of the folder. An empty object if there is no such file, or it holds something else.
nlohmann::json ReadObject(Storage& storage, const std::string& path);

Status AlreadyRunning(const std::string& job_dir);
// Makes the folder, and locks it until the descriptor closes. A Mistake if a job runs there. This
// only keeps a user from launching twice; generations are what fence a master.
StatusOr<Descriptor> ClaimLaunch(Storage& storage, const std::string& job_dir,
                                 const Access& access);
bool IsLaunched(const std::string& job_dir);

// Tells a launcher whether the folder at that path is still the one that it has claimed. It
// owns a descriptor of the lock file, but not the lock. Thread-safe.
class FolderWatch {
 public:
  explicit FolderWatch(std::string job_dir);
  Status Check() const;

 private:
  std::string job_dir_;
  Descriptor lock_;  // While it is open, no other file gets its number.
};

// A refusal of this caller is an answer too.
Status CheckNoMasterAnswers(Storage& storage, const std::string& job_dir, const Access& access);

// Records the settings and the program that the job runs with.
Status RecordJob(Storage& storage, const std::string& job_dir, const pb::Job& job,
                 const pb::Model& model);

struct MasterContact {
  std::string address;
  int pid = 0;
  bool needs_tls = false;
};
Status PublishMaster(Storage& storage, const std::string& job_dir, const MasterContact& contact);
std::optional<MasterContact> FindMaster(Storage& storage, const std::string& job_dir);
// Removes the record, unless it is a later master's. Returns whether it did.
bool RetractMaster(Storage& storage, const std::string& job_dir, const MasterContact& contact);

// From the job's master; if none answers, from what the folder holds.
StatusOr<pb::JobStatus> ReadJobStatus(Storage& storage, const std::string& job_dir,
                                      const Access& access);

}  // namespace oarlock
