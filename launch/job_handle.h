#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/status.h"
#include "proto/master.pb.h"

namespace oarlock {

inline bool HasEnded(const pb::JobStatus& status) {
  return status.state() == "finished" || status.state() == "stopped" || status.state() == "failed";
}

// A job as commands reach it, wherever it runs. It owns nothing of the job, which runs on when the
// handle is destroyed. Not thread-safe. A transient error is worth another try, and a request that
// failed so may have been taken all the same.
class JobHandle {
 public:
  virtual ~JobHandle() = default;

  virtual StatusOr<pb::JobStatus> GetStatus() = 0;
  // Both return once the request is taken. Call HoldSignals first.
  virtual Status Scale(const pb::ScaleRequest& request) = 0;
  virtual Status Stop() = 0;
  // Once the job has ended, calls off the processes that are still waiting to start.
  virtual Status Tidy() { return OkStatus(); }
  // Of a job that has ended: the text of summary.json, which may be empty; or the job's error.
  virtual StatusOr<std::string> Summary() = 0;
  // By the names of the processes: of all, or of `process` if that is not empty.
  virtual StatusOr<std::map<std::string, std::string>> Logs(const std::string& process) = 0;
};

// What a command's flags say about where the job is.
struct JobAddress {
  std::string dir;
  std::string master;
  std::string tls_folder;
  // Neither is needed on the machine that installed the job.
  bool on_kubernetes = false;
  std::string kubernetes_namespace;
};
StatusOr<std::unique_ptr<JobHandle>> OpenJobHandle(const JobAddress& address);

}  // namespace oarlock
