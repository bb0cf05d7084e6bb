#include "master/phases/closing.h"

#include <algorithm>

#include "base/log.h"
#include "data/formats/spool.h"
#include "master/sizes_file.h"
#include "master/verdicts.h"

namespace oarlock::phase {
namespace {

// The last chore of a run. It fails only if the folder is not known to be this master's. Otherwise
// it returns the run's ending, with any error in writing the results.
struct WriteResults {
  StatusOr<Ending> operator()(MasterFolder& folder) {
    OARLOCK_TRY(folder.CheckOwned());
    Storage& storage = folder.storage();
    if (amendment) {
      const Status amended = folder.Amend(*amendment, archive);
      if (amended.ok()) *summary.checkpoint.mutable_verdicts() = amendment->verdicts();
      ending.error.Update(amended);
    }
    if (ending.is_finished) WarnUnlessOk(EmptySpoolDir(storage, SpoolDir(job_dir)));
    ending.error.Update(storage.Remove(SizesPath(job_dir)));
    WarnUnlessOk(folder.metrics().Sync());
    WarnUnlessOk(folder.SyncRejected());
    if (summary.checkpoint.job().train().trace())
      WarnUnlessOk(storage.Replace(job_dir + "/trace.json", timeline.Trace()));
    summary.state = ending.State();
    summary.error = ending.error;
    ending.error.Update(storage.Replace(SummaryPath(job_dir), summary.ToJson(timeline)));
    return ending;
  }

  void WarnUnlessOk(const Status& status) {
    if (status.ok() || std::ranges::count(summary.warnings, Message(status)) > 0) return;
    LogWarning(Message(status));
    summary.warnings.push_back(Message(status));
  }

  std::string job_dir;
  Ending ending;
  Summary summary;
  Timeline timeline;
  std::optional<pb::Manifest> amendment;
  Archive archive;
};

void Conclude(JobRun& run, const StatusOr<Ending>& written) {
  Ending& ending = run.ending;
  if (written.ok()) ending = *written;
  // Whatever else failed as the folder went, did so for that reason.
  if (absl::IsDataLoss(written.status())) ending.error = written.status();
  ending.error.Update(written.status());
  ending.is_fenced = absl::IsPermissionDenied(written.status());
  run.Dismiss();
}

}  // namespace

Status Closing::Start(JobRun& run) {
  const JobState& state = run.state;
  run.ending.stage = Ending::Stage::kClosing;
  WriteResults write{.job_dir = run.config.job_dir,
                     .ending = run.ending,
                     .summary = run.reports.Summarize(run.outages.reached()),
                     .timeline = run.reports.timeline(),
                     .archive = state.archive()};
  write.summary.stopped_early = HasStoppedEarly(state.job(), state.live().verdicts()) &&
                                (state.step() < run.data.EndStep() || !run.data.pending().empty());
  write.summary.staleness = run.mode->staleness();
  // A partition that was refused is not recorded as begun, so that its files can be corrected.
  if (state.step() == run.CutStep() && !absl::IsFailedPrecondition(run.ending.error))
    write.amendment = state.Amendment(state.live().verdicts());
  run.chores.Await(std::move(write), [&run](const StatusOr<Ending>& written) {
    Conclude(run, written);
    return OkStatus();
  });
  return OkStatus();
}

}  // namespace oarlock::phase
