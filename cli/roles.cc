// The commands that run one role.
#include "base/any_storage.h"
#include "base/log.h"
#include "cli/job_commands.h"
#include "cli/output.h"
#include "kernels/registry.h"
#include "launch/control.h"
#include "launch/ssh/ssh_site.h"
#include "rpc/endpoint.h"
#include "runtime/job_folder.h"
#include "runtime/job_result.h"
#include "runtime/monitor.h"

namespace oarlock {
namespace {

// Holds what a RoleContext points to.
class RoleProcess {
 public:
  Status Prepare(pb::Role role, const RoleOptions& options, const ProcessOptions& process) {
    HoldSignals();
    context_.signal = &signal_;
    const bool has_port = role != pb::TRAINER;
    context_.listen =
        options.listen.empty() ? Cat("127.0.0.1", has_port ? ":0" : "") : options.listen;
    const std::optional<Endpoint> endpoint =
        Endpoint::Parse(context_.listen + (has_port ? "" : ":0"));
    if (!endpoint) return Mistake("--listen takes HOST:PORT, not ", Quote(options.listen));
    OARLOCK_TRY(process.security.CheckListen(endpoint->host));
    OARLOCK_ASSIGN(context_.access, process.security.Load());
    return OkStatus();
  }

  // It starts threads.
  Status StartMonitor(const std::string& listen) {
    OARLOCK_ASSIGN(monitor_, Monitor::Start(listen));
    context_.monitor = monitor_.get();
    return OkStatus();
  }

  const RoleContext& context() const { return context_; }

 private:
  StopSignal signal_;
  std::unique_ptr<Monitor> monitor_;
  RoleContext context_;
};

}  // namespace

StatusOr<int> MasterCommand(JobRequest request, const RoleOptions& options,
                            const ProcessOptions& process) {
  if (request.out.empty() == options.control_file.empty())
    return Mistake("--out is required, unless --control gives the job's folder; see --help");
  RoleProcess own;
  OARLOCK_TRY(own.Prepare(pb::MASTER, options, process));
  OARLOCK_TRY(own.StartMonitor(process.monitor));
  if (!options.control_file.empty())
    return RunControlledMaster(options.control_file, request, own.context());
  AnyStorage storage;
  // A master that is killed leaves its address in the folder, and no summary.
  const std::string job_dir = CanonicalDir(request.out);
  request.is_restart = FindMaster(storage, job_dir) && !ReadJobEnd(storage, job_dir);
  OARLOCK_ASSIGN(const JobPlan plan, Preflight(request, BuiltinOps(), storage));
  // A launcher that gave its last master up may not have been able to end it.
  const bool is_tethered = process.security.tls.has_value();
  OARLOCK_TRY(is_tethered
                  ? OkStatus()
                  : CheckNoMasterAnswers(storage, plan.config.job_dir, own.context().access));
  OARLOCK_TRY(PrepareFolder(storage, plan));
  for (const std::string& note : plan.notes) LogInfo(note);
  return RunMaster(plan, own.context(), {});
}

StatusOr<int> MemberCommand(pb::Role role, const RoleOptions& options, ProcessOptions process) {
  if (!options.control_file.empty() && options.index < 0) return Mistake("--control needs --index");
  RoleProcess own;
  OARLOCK_TRY(own.Prepare(role, options, process));
  if (role == pb::PSERVER) process.compute.device = "cpu";
  MemberOptions member{role, options.master, options.index};
  OARLOCK_ASSIGN(member.compute,
                 Compute::Choose(process.compute, options.index, own.context().listen));
  OARLOCK_TRY(own.StartMonitor(process.monitor));
  if (options.control_file.empty()) return RunMember(own.context(), member);
  return RunControlledMember(options.control_file, own.context(), std::move(member));
}

StatusOr<int> TetheredCommand(const RoleRunner& run) {
  HoldSignals();
  OARLOCK_ASSIGN(Orders orders, TakeOrders());
  if (!orders.arguments.empty() && orders.arguments[0] == "check") {
    OARLOCK_ASSIGN(const std::string answer, AnswerCheck(std::span(orders.arguments).subspan(1)));
    OARLOCK_TRY(Print(answer));
    return 0;
  }
  HoldTether(orders.silence_seconds);
  return run(std::move(orders.arguments), std::move(orders.tls));
}

StatusOr<int> CertsCommand(const std::string& folder) {
  if (folder.empty() || !AnyStorage().TraitsOf(folder).is_mounted)
    return Mistake("give a local folder for the certificates");
  if (HoldsTlsFiles(folder))
    return Mistake(folder, " has certificates already; give another folder");
  OARLOCK_ASSIGN(const TlsIdentity identity, MakeTlsIdentity());
  OARLOCK_TRY(WriteTlsFolder(folder, identity));
  Tell("wrote ca.crt, tls.crt and tls.key; give every role --tls ", folder);
  return 0;
}

}  // namespace oarlock
