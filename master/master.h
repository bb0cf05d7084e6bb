#pragma once

#include <memory>
#include <variant>

#include "base/clock.h"
#include "master/config.h"
#include "master/folder.h"
#include "master/job_run.h"
#include "master/membership.h"
#include "master/phases/checkpoint.h"
#include "master/phases/closing.h"
#include "master/phases/scoring.h"
#include "master/phases/segment.h"
#include "master/phases/studying.h"
#include "master/phases/training.h"
#include "master/phases/view.h"
#include "master/task_failures.h"

namespace oarlock {

// The master's logic: it passes each call to the part that it concerns, and runs one loop. That
// finishes the present phase once its tasks are done, and starts the one that NextPhase names.
//
// It owns no thread, and is not thread-safe. Once started, none of its methods waits or touches
// storage: whoever drives it runs its chores beside its other calls. A call that fails changes
// nothing. A failure of the job itself ends the job, and shows in Outcome.
class Master final : public MasterApi {
 public:
  // Claims a generation, which fences any earlier master of the folder.
  static StatusOr<std::unique_ptr<Master>> Start(MasterConfig config, Storage* storage,
                                                 Clock* clock);

#define OARLOCK_OVERRIDE(Method, Request, Reply) \
  StatusOr<pb::Reply> Method(const pb::Request& request) override;
  OARLOCK_MASTER_METHODS(OARLOCK_OVERRIDE)
#undef OARLOCK_OVERRIDE

  // Acts on the passing of time. Call it several times a second.
  void Tick();
  // Ends the job, once a checkpoint that is being written is committed. The first cause counts.
  void End(const Status& error);

  // While there is one, take a chore, run it, and give its result to FinishChore. Running it may
  // block, and is the one thing that may overlap with the master's methods.
  bool has_chore() const { return run_->chores.has_next(); }
  Chores::Chore TakeChore() { return run_->chores.Take(); }
  void FinishChore(const Chores::Sequel& sequel);

  // Rises whenever a member is given a task.
  int64_t tasks_given() const { return run_->roster.tasks_given(); }
  // True once the job has ended and its members know, or have had time to.
  bool Done();
  // Once done: the job's exit status, or its error.
  StatusOr<int> Outcome() const;
  // The job has ended because a chore did not return. Do not wait for that chore.
  bool is_stuck() const { return run_->ending.is_stuck; }

 private:
  using Phase =
      std::variant<phase::Waiting, phase::Listing, phase::Indexing, phase::Studying, phase::Polling,
                   phase::HandingOver, phase::Loading, phase::Surveying, phase::Training,
                   phase::Measuring, phase::Cutting, phase::Evaluating, phase::Closing>;

  Master(MasterConfig config, Storage* storage, Clock* clock)
      : config_(std::move(config)), folder_(&config_, storage, clock) {}

  void CheckStorage(double awake_seconds);
  // Finishes and starts phases until one has to wait.
  void Advance();
  // False if the job has to wait.
  bool StartNextPhase(bool is_measured);
  template <typename Kind, typename... Arguments>
  void Enter(Arguments... arguments);
  // Null unless the job is in that phase.
  template <typename Kind>
  Kind* Current() {
    return run_->is_phase_void ? nullptr : std::get_if<Kind>(&phase_);
  }
  // Null unless the seat's task is `task`, and is of that phase.
  template <typename Kind>
  Kind* PhaseOf(const Seat& seat, int64_t task) {
    return seat.task && seat.task->id() == task ? Current<Kind>() : nullptr;
  }

  Status CheckNotFenced() const;
  StatusOr<Seat*> Find(const pb::Caller& caller);
  void TakeReport(Seat& seat, const pb::Caller& caller, int64_t task, const pb::Report& report,
                  const pb::Notes& notes);

  const MasterConfig config_;
  MasterFolder folder_;
  // These three are made once the folder is claimed.
  std::unique_ptr<JobRun> run_;
  std::unique_ptr<Membership> membership_;
  std::unique_ptr<TaskFailures> failures_;
  Phase phase_;
  double ticked_seconds_ = 0;
};

}  // namespace oarlock
