#include "launch/job_handle.h"

#include <csignal>

#include "base/any_storage.h"
#include "base/log.h"
#include "launch/k8s/kubernetes.h"
#include "master/summary.h"
#include "rpc/grpc.h"
#include "rpc/master_api.h"
#include "runtime/job_folder.h"
#include "runtime/job_result.h"
#include "runtime/security.h"

namespace oarlock {
namespace {

// By its folder, or else by its master's address.
class DirectJob final : public JobHandle {
 public:
  DirectJob(std::string job_dir, std::string master, Access access)
      : job_dir_(std::move(job_dir)), master_(std::move(master)), access_(std::move(access)) {}

  StatusOr<pb::JobStatus> GetStatus() override {
    constexpr double kTimeoutSeconds = 5;
    if (job_dir_.empty()) return ConnectMaster(master_, access_, kTimeoutSeconds)->GetStatus({});
    return ReadJobStatus(storage_, job_dir_, access_);
  }

  Status Scale(const pb::ScaleRequest& request) override {
    OARLOCK_ASSIGN(const auto master, Connect());
    return master->Scale(request).status();
  }

  Status Stop() override {
    OARLOCK_ASSIGN(const auto master, Connect());
    pb::StopRequest request;
    request.set_signal(SIGINT);
    return master->Stop(request).status();
  }

  StatusOr<std::string> Summary() override {
    const std::optional<JobEnd> end =
        job_dir_.empty() ? std::nullopt : ReadJobEnd(storage_, job_dir_);
    if (!end) return "";
    OARLOCK_TRY(end->error);
    return storage_.ReadAll(SummaryPath(job_dir_)).value_or("");
  }

  StatusOr<std::map<std::string, std::string>> Logs(const std::string& process) override {
    constexpr std::string_view kEnding = ".log";
    OARLOCK_ASSIGN(const std::vector<std::string> files,
                   storage_.List(LocalDir(job_dir_) + "/logs"));
    std::map<std::string, std::string> logs;
    for (const std::string& file : files) {
      const std::string name = file.substr(0, file.rfind(kEnding));
      if (!file.ends_with(kEnding) || (!process.empty() && name != process)) continue;
      OARLOCK_ASSIGN(logs[name], storage_.ReadAll(LogPath(job_dir_, name)));
    }
    return logs;
  }

 private:
  StatusOr<std::unique_ptr<RemoteMaster>> Connect() {
    constexpr double kTimeoutSeconds = 10;
    if (job_dir_.empty()) return ConnectMaster(master_, access_, kTimeoutSeconds);
    // The status shows that the address is still this job's.
    OARLOCK_ASSIGN(const pb::JobStatus status, GetStatus());
    if (HasEnded(status)) return Mistake("the job has ", status.state(), " meanwhile");
    if (status.processes().empty())
      return absl::UnavailableError("the job's master does not answer");
    return ConnectMaster(status.processes(0).address(), AccessTo(job_dir_, access_),
                         kTimeoutSeconds);
  }

  std::string job_dir_;
  std::string master_;
  Access access_;
  AnyStorage storage_;
};

}  // namespace

StatusOr<std::unique_ptr<JobHandle>> OpenJobHandle(const JobAddress& address) {
  if (address.dir.empty() == address.master.empty())
    return Mistake("give either a job's folder or --master ADDRESS");
  const std::string job_dir = address.dir.empty() ? "" : CanonicalDir(address.dir);
  const std::optional<std::string> noted = job_dir.empty() ? std::nullopt : NotedNamespace(job_dir);
  const bool is_asked = address.on_kubernetes || !address.kubernetes_namespace.empty();
  if (is_asked || noted) {
    if (job_dir.empty()) return Mistake("a job on Kubernetes goes by its folder, not by --master");
    const std::string& given = address.kubernetes_namespace;
    auto job = OpenKubernetesJob(job_dir, given.empty() ? noted.value_or("") : given);
    if (is_asked || !absl::IsNotFound(job.status())) return job;
    LogWarning(Message(job.status()), "; reading the folder");
  }
  OARLOCK_ASSIGN(Access access, Security{address.tls_folder}.Load());
  return std::make_unique<DirectJob>(job_dir, address.master, std::move(access));
}

}  // namespace oarlock
