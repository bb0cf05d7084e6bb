#pragma once

#include <string>

#include "master/job_run.h"

namespace oarlock {

// Who comes and goes: joins, requests to scale or leave, and members that fall silent. It changes
// the run's roster, and regroups or ends the run as needed. Not thread-safe. A request that is
// refused changes nothing.
class Membership {
 public:
  // `run` must outlive it.
  explicit Membership(JobRun* run) : run_(*run) {}

  StatusOr<pb::JoinReply> Join(const pb::JoinRequest& request);
  Status Scale(const pb::ScaleRequest& request);
  // False if the job cannot go on without the trainer.
  bool Leave(Seat& trainer);
  // Acts on the passing of time, less what the master was frozen for since the last call. An error
  // is to end the job.
  Status CheckMembers(double stood_still_seconds);

 private:
  Status CheckJoin(const pb::JoinRequest& request) const;
  void RecordSizes();
  // The seat is needed, and has nobody.
  Status CheckEmptySeat(Seat& seat, double now_seconds);
  Status GiveUpOn(Seat& seat);
  void Lose(Seat& seat, bool with_its_state, const std::string& cause);

  JobRun& run_;
};

}  // namespace oarlock
