#include "launch/local/launcher.h"

#include <csignal>

#include <absl/cleanup/cleanup.h>

#include "base/any_storage.h"
#include "base/log.h"
#include "launch/supervisor.h"
#include "master/sizes_file.h"
#include "rpc/grpc.h"
#include "runtime/job_folder.h"
#include "runtime/job_result.h"
#include "runtime/monitor.h"
#include "runtime/security.h"

namespace oarlock {
namespace {

constexpr double kWatchSeconds = 0.2;

pb::ProcessStatus MastersPlace() {
  pb::ProcessStatus place;
  place.set_role(pb::MASTER);
  return place;
}

// Runs the master as a child too, and starts it again if it dies.
class MasterSupervisor {
 public:
  MasterSupervisor(const MasterConfig& config, double check_seconds, Site* site,
                   const RoleContext& context)
      : config_(config),
        context_(context),
        folder_(config.job_dir),
        stop_(*context.signal),
        master_(config, site, MastersPlace(), check_seconds),
        supervisor_(config, site, /*has_first_trainer=*/false) {}

  StatusOr<int> Run(const StatusWatcher& watch) {
    OARLOCK_TRY(RecordJob(storage_, config_.job_dir, config_.job, config_.model));
    OARLOCK_TRY(storage_.Remove(SummaryPath(config_.job_dir)));
    for (bool answered = false;;) {
      OARLOCK_TRY(master_.child() == nullptr ? StartMaster() : OkStatus());
      const StopSignal::Event event = stop_.Await(
          answered || storage_.TraitsOf(config_.job_dir).is_slow ? kWatchSeconds : 0.002);
      // Whatever is at that path by now, such as its master and its summary, is not this job's.
      OARLOCK_TRY(folder_.Check());
      if (event == StopSignal::Event::kStopAtOnce) return 128 + stop_.number();
      if (master_.child() == nullptr) {
        if (stop_.number() != 0) return 128 + stop_.number();
        continue;
      }
      if (event == StopSignal::Event::kStop) master_.child()->Signal(stop_.number());
      if (const std::optional<Process::End> end = master_.child()->Poll()) {
        if (end->signal == 0 || stop_.number() != 0) return Finish(*end);
        // Killed after it had ended the job. Another master would undo a stop.
        if (const std::optional<JobEnd> told = ReadJobEnd(storage_, config_.job_dir)) {
          OARLOCK_TRY(told->error);
          return Finish({.exit_status = told->state == "finished" ? 0 : 128 + SIGINT});
        }
        OARLOCK_TRY(master_.Bury(*end));
        answered = false;
        continue;
      }
      OARLOCK_TRY(supervisor_.Collect());
      const StatusOr<pb::JobStatus> status = AskMaster();
      answered = status.ok();
      master_.Watch(answered);
      if (!answered) {
        context_.monitor->Clear();
        continue;
      }
      context_.monitor->Show(*status);
      OARLOCK_ASSIGN(const bool progressed, supervisor_.Fill(*status));
      if (progressed) master_.NoteProgress();
      watch(*status);
    }
  }

 private:
  // The master reads the recorded job file, so that later edits of the user's own change nothing.
  Status StartMaster() {
    client_.reset();
    return master_.Start(
        {"master", UsedJobPath(config_.job_dir), "--out", config_.job_dir, "--trainers",
         Cat(config_.sizes.trainers), "--pservers", Cat(config_.sizes.pservers)},
        config_.sizes.pservers);
  }

  StatusOr<pb::JobStatus> AskMaster() {
    if (client_ == nullptr || client_->IsOutOfReach()) {
      const std::optional<MasterContact> contact = FindMaster(storage_, config_.job_dir);
      const pid_t pid = master_.child()->pid();
      if (!contact || (pid != 0 && contact->pid != pid)) return absl::UnavailableError("");
      if (client_ == nullptr)
        client_ = ConnectMaster(contact->address, AccessTo(config_.job_dir, context_.access), 1);
      client_->MoveTo(contact->address);
    }
    return client_->GetStatus({});
  }

  StatusOr<int> Finish(Process::End end) {
    supervisor_.AwaitEnd();
    if (end.signal != 0) return 128 + stop_.number();
    if (end.exit_status == 0 || end.exit_status > 128) return end.exit_status;
    const std::optional<JobEnd> told = ReadJobEnd(storage_, config_.job_dir);
    if (told && !told->error.ok()) return told->error;
    return ErrorOfExit(end.exit_status, "the master " + master_.Describe(end));
  }

  const MasterConfig& config_;
  const RoleContext& context_;
  FolderWatch folder_;
  StopSignal& stop_;
  AnyStorage storage_;
  Supervised master_;
  Supervisor supervisor_;
  std::unique_ptr<RemoteMaster> client_;
};

// The master and the first trainer are this process. It has children only once the job is scaled.
StatusOr<int> RunInThisProcess(const JobPlan& plan, const Compute& compute, Site& site,
                               const RoleContext& context, const StatusWatcher& watch) {
  SystemClock clock;
  double watched_seconds = 0;
  Supervisor supervisor(plan.config, &site, /*has_first_trainer=*/true);
  const auto tend = [&](MasterApi& /*master*/, const pb::JobStatus& status) -> Status {
    if (clock.NowSeconds() - watched_seconds > kWatchSeconds) {
      watched_seconds = clock.NowSeconds();
      watch(status);
    }
    OARLOCK_TRY(supervisor.Fill(status).status());
    return supervisor.Collect();
  };
  StatusOr<int> outcome = RunMaster(plan, context, {.trainer = compute, .tend = tend});
  supervisor.AwaitEnd();
  return outcome;
}

// Readies the job's folder for `run`, and keeps the job's certificates there meanwhile.
StatusOr<int> InFolder(const std::string& job_dir, const Access& access, const std::string& log,
                       absl::FunctionRef<StatusOr<int>()> run) {
  AnyStorage storage;
  OARLOCK_TRY(storage.Write(log, INT64_MAX).status());  // Makes the folder.
  OARLOCK_TRY(storage.Remove(SizesPath(job_dir)));
  const FolderWatch folder(job_dir);
  const absl::Cleanup forget = [&] {
    if (folder.Check().ok()) ForgetJobTls(job_dir).IgnoreError();
  };
  OARLOCK_TRY(access.tls ? WriteTlsFolder(JobTlsFolder(job_dir), *access.tls) : OkStatus());
  StatusOr<int> outcome = run();
  if (outcome.ok()) return outcome;
  OARLOCK_TRY(folder.Check());
  // A master that has taken over tells of the job itself.
  if (!absl::IsPermissionDenied(outcome.status()) &&
      CheckNoMasterAnswers(storage, job_dir, access).ok())
    RecordFailure(storage, job_dir, outcome.status()).IgnoreError();
  return outcome;
}

}  // namespace

StatusOr<int> RunLocalJob(const JobPlan& plan, double check_seconds, const Compute& compute,
                          const RoleContext& context, const StatusWatcher& watch) {
  const std::string& job_dir = plan.config.job_dir;
  ThisMachine site(compute, context.access.tls ? JobTlsFolder(job_dir) : "");
  if (plan.config.sizes != Sizes{1, 0}) return RunJobAt(site, plan, check_seconds, context, watch);
  const std::string log = LogPath(job_dir, "oarlock");
  return InFolder(job_dir, context.access, log, [&]() -> StatusOr<int> {
    OARLOCK_TRY(LogToFile(log));
    return RunInThisProcess(plan, compute, site, context, watch);
  });
}

StatusOr<int> RunJobAt(Site& site, const JobPlan& plan, double check_seconds,
                       const RoleContext& context, const StatusWatcher& watch) {
  const std::string& job_dir = plan.config.job_dir;
  return InFolder(job_dir, context.access, LogPath(job_dir, "master"), [&] {
    return MasterSupervisor(plan.config, check_seconds, &site, context).Run(watch);
  });
}

}  // namespace oarlock
