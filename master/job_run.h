#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/clock.h"
#include "master/chores.h"
#include "master/data_source.h"
#include "master/job_state.h"
#include "master/outage.h"
#include "master/recovery.h"
#include "master/reject_log.h"
#include "master/reports.h"
#include "master/roster.h"
#include "master/saver.h"
#include "master/training_mode.h"

namespace oarlock {

// What has been asked of a job, and waits for the next boundary between steps.
struct Requests {
  int stop_signal = 0;
  bool tables_full = false;
  bool timed_save = false;              // checkpoint.every_seconds have passed,
  std::optional<double> timer_seconds;  // counted from here.
};

struct Ending {
  enum class Stage : uint8_t { kNone, kDraining, kClosing, kEnded };

  Stage stage = Stage::kNone;  // It drains while a checkpoint or a chore is under way.
  Status error;
  bool is_finished = false;  // All is trained and evaluated.
  bool is_fenced = false;    // Another master has the job.
  bool is_stuck = false;     // A chore has not returned, and may never.
  double ended_seconds = 0;

  bool has_begun() const { return stage != Stage::kNone; }
  // As summary.json has it.
  std::string State() const {
    if (!error.ok()) return "failed";
    return is_finished ? "finished" : "stopped";
  }
};

// The parts of one master's run of a job, which its phases work on, and the few changes that
// concern several parts at once. None of them can reach storage but through `chores`. Not
// thread-safe.
struct JobRun {
  // `folder` has been claimed for `generation`. The pointers must outlive the run.
  JobRun(const MasterConfig* config, MasterFolder* folder, Clock* clock, int64_t generation,
         const Sizes& sizes, BadRowLimit limit);
  JobRun(const JobRun&) = delete;
  JobRun& operator=(const JobRun&) = delete;

  // Goes on from a checkpoint, or starts a new job.
  void Open(OpenedJob opened);

  // Goes on from a copy of the baseline in which open settings were chosen, and records them.
  void TakeSettings(pb::Manifest baseline);

  // A new task of the present term, which the caller fills in.
  pb::Task& Give(Seat& seat) { return roster.Give(seat, recovery.term(), clock.NowSeconds()); }
  // For a part of the present view and step.
  std::string PartName(std::string_view writer) const;
  // Commits the checkpoint under way, if this was its last part.
  void AcceptPart(int64_t task, const pb::Part& part);
  // Of the checkpoint under way, or else of the last; -1 if there is none.
  int64_t CutStep() const { return saver.CutStep(state.committed()); }

  // Whether no step is left to train, in this segment or any other.
  bool IsTrained() const;
  bool IsEvaluationDue();

  // Calls off the present phase and its tasks. The members then need a new view.
  void Regroup();
  // The same, because of `blamed`. Ends a job that cannot go on, or that was only to stop.
  void RegroupAfterFault(const Seat& blamed, const std::string& cause);
  // Ends the job, once a checkpoint that is being written is committed. The first cause counts.
  void End(const Status& error);
  // The last act of a run: it tells the members to exit.
  void Dismiss();
  void EndUnlessOk(const Status& status) {
    if (!status.ok()) End(status);
  }

  const MasterConfig& config;
  Clock& clock;
  Chores chores;
  JobState state;
  DataSource data;
  Roster roster;
  std::unique_ptr<TrainingMode> mode;
  Recovery recovery;
  OutageBook outages;
  Saver saver;
  RejectLog rejects;
  Reports reports;
  std::optional<WarmStart> parent;  // As it was last looked up.
  Requests requests;
  Ending ending;
  bool is_phase_void = false;  // It was called off, and the master has yet to drop it.

 private:
  const CheckpointStore& store_;  // Only to name parts.
};

}  // namespace oarlock
