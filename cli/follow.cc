#include "cli/follow.h"

#include <csignal>

#include "base/clock.h"
#include "cli/job_commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/summary.h"
#include "runtime/process.h"

namespace oarlock {

Status Retry(absl::FunctionRef<Status()> ask) {
  constexpr double kPatienceSeconds = 60;
  SystemClock clock;
  StopSignal signal;
  for (const double deadline = clock.NowSeconds() + kPatienceSeconds;; signal.Await(0.1)) {
    Status status = ask();
    if (!IsTransient(status) || clock.NowSeconds() > deadline || signal.number() != 0)
      return status;
  }
}

StatusOr<pb::JobStatus> AwaitStatus(JobHandle& job,
                                    absl::FunctionRef<bool(const pb::JobStatus&)> is_wanted) {
  constexpr double kLeastPauseSeconds = 0.05;
  constexpr double kMostPauseSeconds = 2;
  SystemClock clock;
  for (StopSignal signal; signal.number() == 0;) {
    const double began = clock.NowSeconds();
    StatusOr<pb::JobStatus> status;
    OARLOCK_TRY(Retry([&] { return (status = job.GetStatus()).status(); }));
    if (HasEnded(*status) || is_wanted(*status)) return status;
    // Asking takes a fifth of the time at most, as it may start other programs.
    const double now = clock.NowSeconds();
    const double next = now + std::clamp(4 * (now - began), kLeastPauseSeconds, kMostPauseSeconds);
    while (signal.number() == 0 && clock.NowSeconds() < next) signal.Await(kLeastPauseSeconds);
  }
  return absl::CancelledError("no longer waiting; the job goes on, and `oarlock stop` stops it");
}

StatusOr<std::string> ConcludeJob(JobHandle& job) {
  // Whoever may only watch the job still gets its result.
  if (const Status tidied = job.Tidy(); !tidied.ok()) Tell("warning: ", Message(tidied));
  return job.Summary();
}

StatusOr<int> FollowJob(JobHandle& job) {
  StatusOr<pb::JobStatus> end;
  std::set<std::string> told;
  {
    ProgressView view;
    end = AwaitStatus(job, [&](const pb::JobStatus& status) {
      view.Update(status, SystemClock().NowSeconds());
      return false;
    });
    told = view.told_warnings();
  }
  if (absl::IsCancelled(end.status())) {
    Tell(Message(end.status()));
    return 128 + SIGINT;
  }
  OARLOCK_TRY(end.status());
  OARLOCK_ASSIGN(const std::string summary, ConcludeJob(job));
  ShowSummary(summary, end->job_dir(), told);
  return end->state() == "finished" ? 0 : 128 + SIGINT;
}

StatusOr<int> WaitCommand(const JobAddress& address) {
  HoldSignals();
  OARLOCK_ASSIGN(const auto job, OpenJobHandle(address));
  return FollowJob(*job);
}

}  // namespace oarlock
