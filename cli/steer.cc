// The commands that change a running job.

#include "cli/follow.h"
#include "cli/job_commands.h"
#include "cli/output.h"
#include "runtime/process.h"

namespace oarlock {
namespace {

int CountOf(const pb::JobStatus& status, pb::Role role) {
  return static_cast<int>(std::ranges::count(status.processes(), role, &pb::ProcessStatus::role));
}

// The master gives up on a process that does not come, so this ends.
Status AwaitSizes(JobHandle& job, const pb::ScaleRequest& request) {
  OARLOCK_ASSIGN(const pb::JobStatus status, AwaitStatus(job, [](const pb::JobStatus& now) {
                   return !now.resizing() && now.state() == "running";
                 }));
  if (HasEnded(status)) {
    Tell("the job has ", status.state(), " meanwhile");
    return status.state() == "failed" ? absl::AbortedError("see its summary.json") : OkStatus();
  }
  const int trainers = CountOf(status, pb::TRAINER);
  const int pservers = CountOf(status, pb::PSERVER);
  const std::string sizes = Cat(Count(trainers, "trainer"), " and ", Count(pservers, "pserver"));
  if ((request.has_trainers() && request.trainers() != trainers) ||
      (request.has_pservers() && request.pservers() != pservers)) {
    return Error(StatusCode::kUnavailable, "the job goes on with ", sizes,
                 status.warnings().empty() ? "" : ": " + *status.warnings().rbegin());
  }
  return Print("running on ", sizes, "\n");
}

}  // namespace

StatusOr<int> ScaleCommand(const JobAddress& address, const pb::ScaleRequest& request, bool wait) {
  HoldSignals();
  OARLOCK_ASSIGN(const auto job, OpenJobHandle(address));
  if (!request.has_trainers() && !request.has_pservers())
    return Mistake("give --trainers, --pservers or both");
  OARLOCK_ASSIGN(const pb::JobStatus status, job->GetStatus());
  if (HasEnded(status))
    return Mistake(
        "the job is not running; run `oarlock train` again with the sizes that you want");
  OARLOCK_TRY(Retry([&] { return job->Scale(request); }));
  OARLOCK_TRY(wait ? AwaitSizes(*job, request) : OkStatus());
  return 0;
}

StatusOr<int> StopCommand(const JobAddress& address, bool wait) {
  HoldSignals();
  OARLOCK_ASSIGN(const auto job, OpenJobHandle(address));
  OARLOCK_ASSIGN(pb::JobStatus status, job->GetStatus());
  OARLOCK_TRY(HasEnded(status) ? OkStatus() : Retry([&] { return job->Stop(); }));
  // With only its address, nothing tells how a master has ended.
  if (!wait || address.dir.empty()) return 0;
  OARLOCK_ASSIGN(status, AwaitStatus(*job, [](const pb::JobStatus&) { return false; }));
  OARLOCK_TRY(ConcludeJob(*job).status());
  const int64_t saved = status.checkpoint_step();
  if (const int64_t lost = status.progress().step() - std::max<int64_t>(saved, 0); lost > 0)
    Tell("not saved, and to be replayed by the next run: ", Count(lost, "step"));
  const std::string step =
      status.has_progress() && saved >= 0 ? " at step " + WithCommas(saved) : "";
  OARLOCK_TRY(Print(status.state(), step, "\n"));
  return 0;
}

}  // namespace oarlock
