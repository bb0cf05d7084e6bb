#include "base/any_storage.h"
#include "cli/follow.h"
#include "cli/job_commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/summary.h"
#include "job/job_file.h"
#include "job/job_yaml.h"
#include "kernels/registry.h"
#include "launch/k8s/kubernetes.h"
#include "launch/local/launcher.h"
#include "launch/ssh/ssh_site.h"
#include "models/zoo.h"
#include "runtime/job_folder.h"
#include "runtime/monitor.h"

namespace oarlock {
namespace {

Status CheckFlags(const TrainOptions& options, const ProcessOptions& process) {
  if (options.hosts_file.empty() == (options.on == "ssh"))
    return Mistake("--on ssh and --hosts FILE go together");
  if (options.on != "k8s") {
    return options.dry_run || options.detach ? Mistake("--dry-run and --detach are for --on k8s")
                                             : OkStatus();
  }
  if (process.security.tls_folder.empty() && process.monitor.empty() && options.parent == 0)
    return OkStatus();
  return Mistake(
      "--on k8s takes no --tls, --monitor or --stop-with: the chart makes certificates, ",
      "each pod serves its metrics, and the job outlives this command");
}

void TellPlan(const JobPlan& plan, const std::string& compute) {
  const MasterConfig& config = plan.config;
  Tell(ModelName(config.job), " on ", Count(config.sizes.trainers, "trainer"), " (", compute,
       ") and ", Count(config.sizes.pservers, "pserver"), ", in ", config.job_dir);
  for (const std::string& note : plan.notes) Tell(note);
  if (const std::string local = LocalDir(config.job_dir); local != config.job_dir)
    Tell("the logs are in ", local, "/logs");
}

// Has `launch` run the job from this process, and shows its progress and its summary.
StatusOr<int> Launch(
    const JobPlan& plan, const Access& access, const std::string& monitor_address,
    absl::FunctionRef<StatusOr<int>(const RoleContext&, const StatusWatcher&)> launch) {
  const std::string& job_dir = plan.config.job_dir;
  AnyStorage storage;
  OARLOCK_TRY(PrepareFolder(storage, plan));
  ForgetNamespace(job_dir);
  StopSignal signal;
  OARLOCK_ASSIGN(const auto monitor, Monitor::Start(monitor_address));
  std::optional<ProgressView> view(std::in_place);
  const auto watch = [&](const pb::JobStatus& status) {
    view->Update(status, SystemClock().NowSeconds());
  };
  OARLOCK_ASSIGN(const int exit_status,
                 launch({.access = access, .signal = &signal, .monitor = monitor.get()}, watch));
  const std::set<std::string> told = view->told_warnings();
  view.reset();
  ShowSummary(storage.ReadAll(SummaryPath(job_dir)).value_or(""), job_dir, told);
  return exit_status;
}

StatusOr<int> TrainHere(const JobPlan& plan, double check_seconds, const Access& access,
                        ProcessOptions process) {
  const int trainers = plan.config.sizes.trainers;
  if (process.compute.threads == 0) process.compute.threads = DefaultThreads(trainers);
  OARLOCK_ASSIGN(const Compute compute, Compute::Choose(process.compute));
  AnyStorage storage;
  OARLOCK_ASSIGN(const Descriptor claim, ClaimLaunch(storage, plan.config.job_dir, access));
  TellPlan(plan, compute.description());
  for (const std::string& note : compute.Notes(plan.config.job.train(), trainers)) Tell(note);
  return Launch(plan, access, process.monitor, [&](const auto& context, const auto& watch) {
    return RunLocalJob(plan, check_seconds, compute, context, watch);
  });
}

StatusOr<int> TrainOverSsh(const JobRequest& request, const JobPlan& plan, double check_seconds,
                           Access access, const std::string& hosts_file,
                           const ProcessOptions& process) {
  AnyStorage storage;
  const StatusOr<std::string> list = storage.ReadAll(hosts_file);
  if (!list.ok()) return Mistake("--hosts: ", Message(list.status()));
  OARLOCK_ASSIGN(const std::vector<Host> hosts, ParseHostList(*list, hosts_file));
  OARLOCK_ASSIGN(const JobText file, ReadJobText(storage, request.job_file));
  OARLOCK_ASSIGN(const WrittenJob written,
                 ParseJobYaml(file.text, request.job_file, request.overrides));
  OARLOCK_ASSIGN(const Descriptor claim, ClaimLaunch(storage, plan.config.job_dir, access));
  if (!access.tls) {
    OARLOCK_ASSIGN(TlsIdentity identity, MakeTlsIdentity());
    access = {.tls = std::move(identity)};
  }
  OARLOCK_ASSIGN(const auto site,
                 SshSite::Open(hosts, plan, written.cluster, process.compute, *access.tls));
  TellPlan(plan, Cat(Count(site->threads(), "thread"), ", on ", Count(std::ssize(hosts), "host")));
  return Launch(plan, access, process.monitor, [&](const auto& context, const auto& watch) {
    return RunJobAt(*site, plan, check_seconds, context, watch);
  });
}

StatusOr<int> TrainOnKubernetes(const JobRequest& request, const TrainOptions& options,
                                const ComputeOptions& compute) {
  if (request.overwrite)
    return Mistake("--on k8s takes no --overwrite; remove the job's folder, or give another --out");
  OARLOCK_ASSIGN(const Release release, PlanRelease(request, compute));
  if (options.dry_run) {
    OARLOCK_ASSIGN(const std::string manifests, RenderRelease(release));
    OARLOCK_TRY(Print(manifests));
    return 0;
  }
  // An install that is cut short would leave half a job.
  HoldSignals();
  OARLOCK_TRY(InstallRelease(release));
  Tell("installed the release ", release.name, "; status, logs, scale, wait and stop take ",
       release.job_dir);
  if (options.detach) return 0;
  OARLOCK_ASSIGN(const auto job, OpenKubernetesJob(release.job_dir, release.in_namespace));
  return FollowJob(*job);
}

}  // namespace

StatusOr<int> TrainCommand(const JobRequest& request, const TrainOptions& options,
                           ProcessOptions process) {
  OARLOCK_TRY(CheckFlags(options, process));
  if (options.on == "k8s") return TrainOnKubernetes(request, options, process.compute);
  OARLOCK_TRY(options.parent > 0 ? StopWithParent(options.parent) : OkStatus());
  OARLOCK_ASSIGN(const Access access, process.security.Load());
  AnyStorage storage;
  const double began_seconds = SystemClock().NowSeconds();
  OARLOCK_ASSIGN(const JobPlan plan, Preflight(request, BuiltinOps(), storage));
  const double check_seconds = SystemClock().NowSeconds() - began_seconds;
  OARLOCK_TRY(process.compute.Follow(plan.places));
  HoldSignals();
  if (options.on == "ssh")
    return TrainOverSsh(request, plan, check_seconds, access, options.hosts_file, process);
  return TrainHere(plan, check_seconds, access, std::move(process));
}

}  // namespace oarlock
