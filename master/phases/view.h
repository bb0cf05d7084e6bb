// The phases that lead to a new view. Recovery says which of them are needed.
#pragma once

#include <map>
#include <string>

#include "master/phases/phase.h"

namespace oarlock::phase {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): see Defaults.

// Asks each trainer which dense state it holds.
struct Polling : Defaults {
  static Status Start(JobRun& run);
  static Status Accept(JobRun& run, Seat& seat, const pb::Task& task, const pb::TaskResult& result);
  static Status Finish(JobRun& run);
};

// The trainer with the earliest dense state writes it for the next view, and the job goes back to
// its step.
struct HandingOver : Defaults {
  static Status Start(JobRun& run);
  static Status Accept(JobRun& run, Seat& seat, const pb::Task& task, const pb::TaskResult& result);
};

// The members that are wanted become the active ones, and load a new view.
struct Loading : Defaults {
  Status Start(JobRun& run);
  static Status Accept(JobRun& run, Seat& seat, const pb::Task& task, const pb::TaskResult& result);
  Status Finish(JobRun& run) const;

  // Sets a key unless the value is empty, and returns what the key has.
  pb::RendezvousReply Meet(const pb::RendezvousRequest& request);

  bool keeps_tables = false;
  std::map<std::string, std::string> rendezvous;  // Through which the trainers find each other.
};

// Cuts rejected.tsv back to the rows that the last checkpoint has counted.
void RewindRejected(JobRun& run);

// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace oarlock::phase
