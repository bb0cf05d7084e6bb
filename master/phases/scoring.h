// The phases in which the trainers run the model on rows without training it.
#pragma once

#include <map>
#include <vector>

#include "master/phases/phase.h"

namespace oarlock::phase {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): see Defaults.

// What the two have in common: each trainer scores its lanes, and the results are merged by rank.
struct Scoring : Defaults {
  static constexpr std::string_view kName = "evaluation";
  static constexpr bool kHasNothingToSave = true;

  Status Accept(JobRun& run, Seat& seat, const pb::Task& task, const pb::TaskResult& result);

  std::map<int, pb::TaskResult> results;  // By rank.
};

// Scores the evaluation rows, and takes the verdict. It follows a committed checkpoint of its step,
// so the verdict need not be saved at once: a job that goes back to that checkpoint evaluates
// again.
struct Evaluating : Scoring {
  Status Start(JobRun& run);
  Status Finish(JobRun& run) const;

  // Bad rows from a trainer whose task is of this phase.
  Status Reject(JobRun& run, const Seat& trainer, const pb::RejectRequest& request);

  DataFiles files;                       // They count the bad rows.
  std::map<int, int64_t> last_sequence;  // Of each rank's requests, so that a repeat is known.
};

// Scores a partition before any of it is trained, to tell whether it looks like those before.
struct Surveying : Scoring {
  static Status Start(JobRun& run);
  Status Finish(JobRun& run) const;
};

// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace oarlock::phase
