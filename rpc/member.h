// A trainer's or pserver's side of the membership protocol.
#pragma once

#include <functional>

#include "base/clock.h"
#include "base/mutex.h"
#include "rpc/master_api.h"

namespace oarlock {

class Member;

// A role that carries out the master's tasks.
class Worker {
 public:
  virtual ~Worker() = default;
  virtual Status Run(const pb::Task& task, Member& member, pb::TaskResult& result) = 0;
};

// Owns no thread: whoever drives it calls Serve on one, and Beat every kBeatSeconds on another.
// Thread-safe, and never holds its lock while it calls the master. Once Serve has returned, the
// member has left the job for good.
class Member {
 public:
  static constexpr double kBeatSeconds = 0.2;

  // `identity` needs the role, the wanted index, an incarnation, the pid and the address.
  // `spawn` runs a function beside the caller, and must let it end before the member goes.
  using Spawner = std::function<void(std::function<void()>)>;
  Member(MasterApi* master, Clock* clock, pb::JoinRequest identity, Spawner spawn);

  // Joins the job, and runs tasks until it ends. Fails if the master stays out of reach for the
  // grace period, or has given this member's place to another.
  Status Serve(Worker& worker);
  void Beat(int64_t resident_bytes = 0);
  // Has Serve return soon, without waiting for a master that is out of reach.
  void Leave();

  // Empty until it has joined.
  std::string job_dir() const;
  // As it was last published.
  pb::Report report() const;

  // The rest is for the running task.
  pb::Caller caller() const;
  // Goes to the master with the next heartbeat.
  void Publish(const pb::Report& report);
  // These go with each heartbeat and result, until the master has answered one.
  void Note(const pb::Notes& notes);
  // kAborted once the task is void. Whatever waits must ask this now and then.
  Status CheckTask() const;
  bool PauseRequested() const;
  // Has `write` make the part of the save `task`: now for a handover, and otherwise beside later
  // tasks.
  Status Save(const pb::Task& task, std::function<StatusOr<pb::Part>()> write,
              pb::TaskResult& result);

  // Calls the master as this member, trying again while it is out of reach and the task stands.
  // Any refusal voids the task.
  template <typename Request, typename Reply>
  StatusOr<Reply> Call(StatusOr<Reply> (MasterApi::*method)(const Request&), Request request) {
    *request.mutable_caller() = caller();
    for (;;) {
      StatusOr<Reply> reply = (master_->*method)(request);
      if (reply.ok()) return reply;
      if (!absl::IsUnavailable(reply.status()) && !absl::IsDeadlineExceeded(reply.status())) {
        return absl::AbortedError(reply.status().message());
      }
      OARLOCK_TRY(CheckTask());
      clock_->Sleep(kRetrySeconds);
    }
  }

 private:
  static constexpr double kRetrySeconds = 0.05;

  // Tries again for the grace period.
  template <typename Request, typename Reply>
  StatusOr<Reply> Retry(StatusOr<Reply> (MasterApi::*method)(const Request&),
                        const Request& request);
  Status Join();
  // The first returns how many points and spans were ever noted.
  using NoteCounts = std::pair<int64_t, int64_t>;
  NoteCounts CopyNotes(pb::Notes& to) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ForgetNotes(NoteCounts delivered) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // OK when the job has ended.
  Status RunTasks(Worker& worker);

  MasterApi* master_;
  Clock* clock_;
  Spawner spawn_;

  mutable Mutex mutex_;
  pb::JoinRequest identity_ ABSL_GUARDED_BY(mutex_);
  pb::RecoveryConfig recovery_ ABSL_GUARDED_BY(mutex_);
  pb::Report report_ ABSL_GUARDED_BY(mutex_);
  pb::Notes notes_ ABSL_GUARDED_BY(mutex_);
  NoteCounts forgotten_ ABSL_GUARDED_BY(mutex_);
  int64_t task_ ABSL_GUARDED_BY(mutex_) = 0;
  bool left_ ABSL_GUARDED_BY(mutex_) = false;
  pb::HeartbeatReply orders_ ABSL_GUARDED_BY(mutex_);
  double last_answer_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace oarlock
