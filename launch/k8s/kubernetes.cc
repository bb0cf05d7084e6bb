#include "launch/k8s/kubernetes.h"

#include <nlohmann/json.hpp>

#include "base/module.h"
#include "job/job_yaml.h"
#include "launch/k8s/kubernetes_objects.h"
#include "runtime/job_folder.h"
#include "runtime/process.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;
using Words = std::vector<std::string>;

std::string NotePath(const std::string& job_dir) {
  return NotesDir(CanonicalDir(job_dir)) + "/namespace";
}
std::string Chart() { return InstalledPath("share/oarlock/chart"); }

class Tools {
 public:
  explicit Tools(std::string in_namespace) : namespace_(std::move(in_namespace)) {}

  StatusOr<std::string> Kubectl(Words arguments) const {
    constexpr double kTimeoutSeconds = 60;
    return Run({"kubectl", std::move(arguments)}, "", kTimeoutSeconds);
  }
  StatusOr<std::string> Helm(Words arguments, const std::string& values = "") const {
    constexpr double kTimeoutSeconds = 900;
    if (!values.empty()) arguments.insert(arguments.end(), {Chart(), "--values", "-"});
    return Run({"helm", std::move(arguments)}, values, kTimeoutSeconds);
  }

  StatusOr<Json> List(const std::string& kinds, const std::string& labels) const {
    OARLOCK_ASSIGN(const std::string text, Kubectl({"get", kinds, "-l", labels, "-o", "json"}));
    Json list = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (list.is_object() && list["items"].is_array()) return list["items"];
    return Error(StatusCode::kInternal, "kubectl gave no list, but ", Quote(text));
  }

  // Whoever installed it, through whichever links. Empty if there is none.
  StatusOr<std::string> ReleaseOf(const std::string& job_dir) const {
    OARLOCK_ASSIGN(Json jobs, List("jobs.batch", "app.kubernetes.io/name=oarlock"));
    for (Json& job : jobs) {
      Json& metadata = job["metadata"];
      const Json& out = metadata["annotations"]["oarlock/out"];
      if (out.is_string() && CanonicalDir(out) == CanonicalDir(job_dir))
        return metadata["labels"].value("app.kubernetes.io/instance", "");
    }
    return "";
  }

 private:
  StatusOr<std::string> Run(Command command, const std::string& input,
                            double timeout_seconds) const {
    if (!namespace_.empty()) command.arguments.push_back("--namespace=" + namespace_);
    OARLOCK_ASSIGN(ToolRun run, ToolRun::Start(command, input));
    return run.Finish(timeout_seconds);
  }

  std::string namespace_;
};

class KubernetesJob final : public JobHandle {
 public:
  KubernetesJob(Tools tools, std::string name) : tools_(std::move(tools)), name_(std::move(name)) {}

  StatusOr<pb::JobStatus> GetStatus() override {
    OARLOCK_ASSIGN(const ReleaseState state, Look());
    pb::JobStatus status = state.status;
    if (!HasEnded(status) && !state.master_pod.empty()) {
      const StatusOr<std::string> page =
          tools_.Kubectl({"get", "--raw",
                          Cat("/api/v1/namespaces/", state.in_namespace, "/pods/", state.master_pod,
                              ":9090/proxy/status")});
      // A master that has ended may only be pausing.
      if (pb::JobStatus own; page.ok() && own.ParseFromString(*page) && !HasEnded(own)) {
        own.mutable_warnings()->MergeFrom(status.warnings());
        return last_ = own;
      }
      if (state.is_master_ready && !page.ok() && !last_.has_progress())
        status.add_warnings("cannot ask the master: " + Message(page.status()));
    }
    if (!HasEnded(status) && last_.has_progress()) {
      status.set_state("recovering");
      *status.mutable_progress() = last_.progress();
      status.set_checkpoint_step(last_.checkpoint_step());
    }
    return status;
  }

  Status Scale(const pb::ScaleRequest& request) override {
    constexpr double kPatienceSeconds = 300;
    OARLOCK_ASSIGN(const std::string text,
                   tools_.Helm({"get", "values", name_, "--all", "-o", "json"}));
    const Json values = Json::parse(text);
    OARLOCK_ASSIGN(const WrittenJob written,
                   ParseJobYaml(values.at("job"), "the job", values.at("set")));
    const Sizes sizes{
        request.has_trainers() ? request.trainers() : values.at("trainers").get<int>(),
        request.has_pservers() ? request.pservers() : values.at("pservers").get<int>()};
    OARLOCK_TRY(CheckSizes(sizes, written.job.train()));
    OARLOCK_TRY(Change({{"trainers", sizes.trainers}, {"pservers", sizes.pservers}}));
    SystemClock clock;
    StopSignal signal;
    for (const double deadline = clock.NowSeconds() + kPatienceSeconds;
         clock.NowSeconds() < deadline; clock.Sleep(0.5)) {
      if (signal.Await(0) != StopSignal::Event::kNone)
        return absl::CancelledError("no longer waiting; the release has the new sizes");
      OARLOCK_ASSIGN(const pb::JobStatus status, GetStatus());
      if (HasEnded(status) || Sizes{status.trainers(), status.pservers()} == sizes)
        return OkStatus();
    }
    return Error(StatusCode::kInternal,
                 "the release has the new sizes, but its master has not taken them within ",
                 kPatienceSeconds, " s");
  }

  // A master that does not run has nothing to save, and may never come to read the request.
  Status Stop() override {
    OARLOCK_ASSIGN(const ReleaseState state, Look());
    return state.master_pod.empty() ? Suspend(state.roles) : Change({{"stop", true}});
  }

  Status Tidy() override {
    OARLOCK_ASSIGN(const ReleaseState state, Look());
    return Suspend(state.troubled_roles);
  }

  StatusOr<std::string> Summary() override {
    OARLOCK_ASSIGN(const ReleaseState state, Look());
    return state.summary;
  }

  StatusOr<std::map<std::string, std::string>> Logs(const std::string& process) override {
    OARLOCK_ASSIGN(const ReleaseState state, Look());
    std::map<std::string, std::string> logs;
    for (const auto& [name, pod] : state.pods) {
      if (!process.empty() && name != process) continue;
      const StatusOr<std::string> log = tools_.Kubectl({"logs", pod});
      logs[name] += log.ok() ? *log : Message(log.status()) + "\n";
    }
    return logs;
  }

 private:
  StatusOr<ReleaseState> Look() const {
    OARLOCK_ASSIGN(const Json objects,
                   tools_.List("jobs.batch,pods", "app.kubernetes.io/instance=" + name_));
    return ReadRelease(name_, objects);
  }

  // Kubernetes deletes the pods of those roles that have not ended, and makes no more.
  Status Suspend(const std::set<std::string>& roles) const {
    if (roles.empty()) return OkStatus();
    Json patch;
    patch["metadata"]["annotations"][kEndedAnnotation] = "true";
    patch["spec"]["suspend"] = true;
    Words arguments = {"patch", "--type=merge", "--patch", patch.dump(), "jobs.batch"};
    for (const std::string& role : roles) arguments.push_back(Cat(name_, "-", role));
    return tools_.Kubectl(std::move(arguments)).status();
  }

  Status Change(const Json& values) const {
    OARLOCK_TRY(tools_.Helm({"upgrade", "--reuse-values", name_}, values.dump()).status());
    // The node brings a changed ConfigMap to a pod within a minute, but at once if the pod changes.
    tools_
        .Kubectl({"annotate", "pods", "--overwrite", "-l",
                  Cat("app.kubernetes.io/instance=", name_, ",app.kubernetes.io/component=master"),
                  "oarlock/asked=" + values.dump()})
        .IgnoreError();
    return OkStatus();
  }

  Tools tools_;
  std::string name_;
  pb::JobStatus last_;
};

}  // namespace

StatusOr<std::string> RenderRelease(const Release& release) {
  return Tools(release.in_namespace).Helm({"template", release.name}, release.values);
}

Status InstallRelease(const Release& release) {
  const Tools tools(release.in_namespace);
  OARLOCK_ASSIGN(const std::string earlier, tools.ReleaseOf(release.job_dir));
  if (!earlier.empty()) {
    OARLOCK_ASSIGN(const pb::JobStatus status, KubernetesJob(tools, earlier).GetStatus());
    OARLOCK_TRY(HasEnded(status) ? OkStatus() : AlreadyRunning(release.job_dir));
  }
  // With no Job, there may still be the record of an install that failed.
  const Words uninstall = {"uninstall", earlier.empty() ? release.name : earlier,
                           "--ignore-not-found", "--cascade=foreground", "--wait"};
  OARLOCK_TRY(tools.Helm(uninstall).status());
  OARLOCK_TRY(tools.Helm({"install", release.name}, release.values).status());
  return LocalStorage().Replace(NotePath(release.job_dir), release.in_namespace);
}

StatusOr<std::unique_ptr<JobHandle>> OpenKubernetesJob(const std::string& job_dir,
                                                       const std::string& in_namespace) {
  Tools tools(in_namespace);
  OARLOCK_ASSIGN(std::string name, tools.ReleaseOf(job_dir));
  if (!name.empty()) return std::make_unique<KubernetesJob>(std::move(tools), std::move(name));
  return Error(StatusCode::kNotFound, "Kubernetes has no job with the folder ", job_dir, " in ",
               in_namespace.empty() ? "the context's namespace" : "the namespace " + in_namespace);
}

std::optional<std::string> NotedNamespace(const std::string& job_dir) {
  StatusOr<std::string> note = LocalStorage().ReadAll(NotePath(job_dir));
  return note.ok() ? std::optional(*std::move(note)) : std::nullopt;
}

void ForgetNamespace(const std::string& job_dir) {
  LocalStorage().Remove(NotePath(job_dir)).IgnoreError();
}

}  // namespace oarlock
