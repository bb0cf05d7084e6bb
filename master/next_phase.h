// The order of a job's phases, as a pure function.
//
//   a new job:      indexing -> studying -> [indexing ->] [a trial ->] a new view
//   a new segment:  listing -> indexing -> a new view -> surveying -> training
//   a new view:     [polling -> handing over ->] loading
//   a checkpoint:   training -> measuring -> cutting -> training
//   an evaluation:  a checkpoint -> [indexing ->] evaluating
//
// When a member or a link fails, or the members are to change, the job needs a new view. It then
// goes on from what the members still hold, or else from the last checkpoint.
#pragma once

#include "base/status.h"
#include "master/recovery.h"

namespace oarlock {

struct JobRun;

// All that decides the next phase. The defaults describe a job that is to train on.
struct Situation {
  bool is_ending = false;
  bool is_stopping = false;  // A signal has asked for it.
  bool has_chores = false;

  bool has_all_members = true;
  Recovery::Plan plan = Recovery::Plan::kNone;
  bool can_change_trainers = false;
  bool can_change_pservers = false;

  bool is_indexed = true;        // The present segment.
  bool is_past_segment = false;  // If it is not, whether it need not be.
  bool is_study_due = false;
  bool is_trial_due = false;

  bool has_checkpoint = true;
  bool is_saving = false;
  bool awaits_a_leaver = false;  // That save needs a trainer that is to leave.
  bool is_cut = false;           // The present step is saved, or being saved.
  bool is_save_due = false;      // By steps or by the clock.
  bool is_measured = false;      // The last phase has prepared a cut.

  bool has_all_steps = false;  // Of the present segment.
  bool is_trained = false;     // No step is left in any segment.
  bool has_evaluation = false;
  bool is_evaluation_due = false;
  bool is_evaluation_indexed = false;
  bool is_survey_due = false;

  // Reasons to end the job, where they are not OK.
  Status lost_rows;    // Before the step is saved.
  Status no_good_row;  // After that.
  Status full_tables;  // After that, if there are steps left.
};

enum class Next : uint8_t {
  kWait,  // For members, or for a checkpoint or chores that are under way.
  kListing,
  kIndexing,
  kStudying,
  kTrial,
  kPolling,
  kHandingOver,
  kLoading,
  kSurveying,
  kTraining,
  kMeasuring,
  kCutting,
  kIndexingEvaluation,
  kEvaluating,
  kClosing,
  // These are no phases, but changes after which the question is asked again.
  kChangeTrainers,
  kChangePservers,
  kStop,
  kFinish,
};

// For when no member has a task. An error ends the job.
StatusOr<Next> NextPhase(const Situation& now);

// Changes nothing.
Situation SituationOf(JobRun& run);

}  // namespace oarlock
