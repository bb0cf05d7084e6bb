#pragma once

#include "master/job_run.h"

namespace oarlock {

// Decides what a failed task costs: a new view, an earlier checkpoint, a later checkpoint of the
// parent, or the job. Not thread-safe.
class TaskFailures {
 public:
  // `run` must outlive it.
  explicit TaskFailures(JobRun* run) : run_(*run) {}

  void Handle(const Seat& seat, const pb::Task& task, const pb::Failure& failure);

 private:
  void OpenEarlierCheckpoint(const Status& damage);
  void FollowParent(const Status& failure);

  JobRun& run_;
  int parent_lookups_ = 0;
};

}  // namespace oarlock
