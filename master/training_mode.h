#pragma once

#include <memory>
#include <optional>

#include "base/status.h"
#include "master/ledger.h"

namespace oarlock {

struct JobRun;

// How the master learns of the job's steps: all that differs between sync and async training. In
// sync training the trainers agree on each step, and report it. In async training the master grants
// each step, and owns the ledger of them. Not thread-safe.
class TrainingMode {
 public:
  using Grants = google::protobuf::RepeatedPtrField<pb::Grant>;

  // `run` must outlive the mode, and is not used until the first call.
  static std::unique_ptr<TrainingMode> Of(const pb::Job& job, JobRun* run);
  virtual ~TrainingMode() = default;

  // Whether the trainers take each step together. They then hold the dense state, which the
  // pservers hold otherwise.
  virtual bool is_lockstep() const = 0;
  // Of the present segment.
  virtual bool HasAllSteps() const = 0;
  // Training starts. Returns the step at which it must pause at the latest.
  virtual int64_t StartRound() = 0;

  // A trainer says that it has come to `step`, which may yet be lost.
  virtual void NoteReached(int64_t /*step*/) {}
  // It says so of the training task that it has now.
  virtual Status NoteProgress(const pb::Progress& /*progress*/) { return OkStatus(); }

  // For the trainer of `rank`, during a round that ends at `until_step`.
  virtual StatusOr<pb::Batches> Lease(int rank);
  virtual StatusOr<pb::CommitReply> Commit(const pb::CommitRequest& request, int rank,
                                           int64_t until_step);

  // The mode's own records, which go into a checkpoint and come back from the baseline.
  virtual void Store() {}
  virtual void Restore() {}
  // The grants that the pservers may not have heard of. They last until the next view is entered.
  virtual void AddGrants(Grants& /*grants*/) const {}
  virtual void ForgetGrants() {}
  virtual std::optional<Staleness> staleness() const { return std::nullopt; }
};

// The answer to a call that belongs to a task which is over.
inline Status VoidTask() { return absl::AbortedError("the task is void"); }

}  // namespace oarlock
