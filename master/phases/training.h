#pragma once

#include "master/phases/phase.h"

namespace oarlock::phase {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): see Defaults.

// The trainers train up to the next step at which something is due, or until they are asked to
// pause. The master has no part in a sync step.
struct Training : Defaults {
  static constexpr std::string_view kName = "training";

  Status Start(JobRun& run);
  static Status Accept(JobRun& run, Seat& seat, const pb::Task& task, const pb::TaskResult& result);
  static Status Finish(JobRun& run);

  // Asks for a pause if a timed save is due, or the members can change.
  void Tick(JobRun& run);
  bool WantsPause(const JobRun& run) const;
  // For a trainer whose task is of this phase.
  StatusOr<pb::Batches> Lease(JobRun& run, const Seat& trainer) const;
  StatusOr<pb::CommitReply> Commit(JobRun& run, const Seat& trainer,
                                   const pb::CommitRequest& request) const;

  int64_t until_step = 0;
  bool is_pausing = false;
};

// An error if a segment that has no step yet must not be trained, from what is known of it so far.
Status CheckFirstStep(const JobState& state);

// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace oarlock::phase
