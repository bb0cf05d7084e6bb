#pragma once

#include <memory>
#include <string_view>

#include "master/job_run.h"

namespace oarlock::phase {

// What a phase is, and what it does where it says nothing else. A phase hides these names with its
// own, and holds the fields that no other phase needs. None is thread-safe. An error from any of
// its methods ends the job.
struct Defaults {
  // In the timeline.
  static constexpr std::string_view kName = "regrouping";
  // Whether a stop ends the job at once, as all that was trained is saved.
  static constexpr bool kHasNothingToSave = false;

  // Gives tasks to members, and queues chores.
  static Status Start(JobRun& /*run*/) { return OkStatus(); }
  // One of those tasks has succeeded. It may give the seat another.
  static Status Accept(JobRun& /*run*/, Seat& /*seat*/, const pb::Task& /*task*/,
                       const pb::TaskResult& /*result*/) {
    return OkStatus();
  }
  // All tasks and awaited chores are done.
  static Status Finish(JobRun& /*run*/) { return OkStatus(); }
  // In place of Finish, if the phase is called off.
  static void Cancel(JobRun& /*run*/) {}
};

// No phase is under way.
struct Waiting : Defaults {};

// Queues an awaited chore, and returns where its value will be when the phase finishes. A phase may
// be called off and destroyed before then, so the chore does not write to the phase itself. A
// failure ends the job.
template <typename Value, typename Work>
std::shared_ptr<Value> Fetch(JobRun& run, Work work) {
  auto value = std::make_shared<Value>();
  run.chores.Await(std::move(work), [value](StatusOr<Value> result) {
    if (result.ok()) *value = std::move(*result);
    return result.ok() ? OkStatus() : result.status();
  });
  return value;
}

}  // namespace oarlock::phase
