#pragma once

#include "master/phases/phase.h"

namespace oarlock::phase {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): see Defaults.

// One trainer chooses what a new job leaves open, by a study of a sample of its rows or by a trial.
// Nothing of either is stored before the first checkpoint. Both depend only on the job and its
// rows, so after a failure they are simply done again.
struct Studying : Defaults {
  static constexpr std::string_view kName = "tuning";
  static constexpr bool kHasNothingToSave = true;

  explicit Studying(bool is_trial) : is_trial(is_trial) {}

  Status Start(JobRun& run) const;
  Status Accept(JobRun& run, Seat& seat, const pb::Task& task, const pb::TaskResult& result);
  Status Finish(JobRun& run);

  bool is_trial;
  pb::StudyResult chosen;
};

// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace oarlock::phase
