#include "rpc/member.h"

#include "base/activity.h"
#include "base/log.h"
#include "base/version.h"

namespace oarlock {

Member::Member(MasterApi* master, Clock* clock, pb::JoinRequest identity, Spawner spawn)
    : master_(master), clock_(clock), spawn_(std::move(spawn)), identity_(std::move(identity)) {
  identity_.set_protocol(kProtocolVersion);
  identity_.set_version(kVersion);
}

template <typename Request, typename Reply>
StatusOr<Reply> Member::Retry(StatusOr<Reply> (MasterApi::*method)(const Request&),
                              const Request& request) {
  MutexLock lock(&mutex_);
  const double grace_seconds = recovery_.grace_seconds();
  lock.Unlock();
  const double deadline = clock_->NowSeconds() + grace_seconds;
  for (;;) {
    StatusOr<Reply> reply = (master_->*method)(request);
    if (!IsTransient(reply.status())) return reply;
    lock.Lock();
    const bool has_left = left_;
    lock.Unlock();
    if (has_left || clock_->NowSeconds() > deadline) {
      return Annotate(reply.status(), Cat("gave up on the master after ", grace_seconds, " s"));
    }
    clock_->Sleep(kRetrySeconds);
  }
}

Status Member::Serve(Worker& worker) {
  for (;;) {
    Status status = Join();
    const bool joined = status.ok();
    if (joined) status = RunTasks(worker);
    const MutexLock lock(&mutex_);
    orders_.set_void_below(task_ + 1);  // The last task may have left a reader behind.
    left_ |= !joined || !absl::IsNotFound(status);
    if (left_) return status;
    LogWarning("the master has started anew");
  }
}

Status Member::Join() {
  MutexLock lock(&mutex_);
  pb::JoinRequest request = identity_;
  request.set_step(report_.progress().step());
  lock.Unlock();
  OARLOCK_ASSIGN(const pb::JoinReply reply, Retry(&MasterApi::Join, request));
  LogInfo("joined ", reply.job_dir(), " as ", RoleName(reply.caller().role()), " ",
          reply.caller().index(), ", in generation ", reply.caller().generation());
  lock.Lock();
  *identity_.mutable_caller() = reply.caller();
  identity_.set_job_dir(reply.job_dir());
  recovery_ = reply.recovery();
  orders_.Clear();
  task_ = 0;
  return OkStatus();
}

Status Member::RunTasks(Worker& worker) {
  for (;;) {
    OARLOCK_ASSIGN(const pb::Task task, Retry(&MasterApi::NextTask, caller()));
    if (task.has_exit()) return OkStatus();
    if (task.id() == 0) {
      clock_->Sleep(0.001);
      continue;
    }
    MutexLock lock(&mutex_);
    task_ = task.id();
    last_answer_seconds_ = clock_->NowSeconds();
    lock.Unlock();

    pb::TaskResult result;
    if (const Status status = worker.Run(task, *this, result); !status.ok()) {
      LogWarning("task ", task.id(), " failed: ", Message(status));
      result.mutable_failure()->MergeFrom(ToFailure(status));
    }
    lock.Lock();
    *result.mutable_caller() = identity_.caller();
    *result.mutable_report() = report_;
    result.set_task(task.id());
    const NoteCounts sent = CopyNotes(*result.mutable_notes());
    lock.Unlock();
    OARLOCK_TRY(Retry(&MasterApi::FinishTask, result).status());
    lock.Lock();
    ForgetNotes(sent);
  }
}

Status Member::Save(const pb::Task& task, std::function<StatusOr<pb::Part>()> write,
                    pb::TaskResult& result) {
  if (task.save().for_handover()) {
    const Activity activity("save");
    OARLOCK_ASSIGN(*result.mutable_part(), write());
    return OkStatus();
  }
  pb::TaskResult written;
  *written.mutable_caller() = caller();
  written.set_task(task.id());
  written.set_written(true);
  spawn_([this, write = std::move(write), written]() mutable {
    const Activity activity("save");
    const StatusOr<pb::Part> part = write();
    *written.mutable_part() = part.value_or(pb::Part());
    *written.mutable_failure() = ToFailure(part.status());
    // If this does not arrive, the master has lost this member too, and gives the save up.
    Retry(&MasterApi::FinishTask, written).IgnoreError();
  });
  return OkStatus();
}

void Member::Leave() {
  const MutexLock lock(&mutex_);
  left_ = true;
  orders_.set_void_below(INT64_MAX);
}

std::string Member::job_dir() const {
  const MutexLock lock(&mutex_);
  return identity_.job_dir();
}

pb::Report Member::report() const {
  const MutexLock lock(&mutex_);
  return report_;
}

void Member::Beat(int64_t resident_bytes) {
  MutexLock lock(&mutex_);
  if (identity_.caller().generation() == 0) return;
  pb::HeartbeatRequest request;
  *request.mutable_caller() = identity_.caller();
  *request.mutable_report() = report_;
  request.set_task(task_);
  request.set_resident_bytes(resident_bytes);
  const NoteCounts sent = CopyNotes(*request.mutable_notes());
  lock.Unlock();
  const StatusOr<pb::HeartbeatReply> reply = master_->Heartbeat(request);
  lock.Lock();
  if (request.caller().generation() != identity_.caller().generation()) return;
  if (reply.ok()) {
    ForgetNotes(sent);
    orders_.set_pause(reply->pause());
    orders_.set_void_below(std::max(orders_.void_below(), reply->void_below()));
    last_answer_seconds_ = clock_->NowSeconds();
  } else if (!IsTransient(reply.status()) ||
             clock_->NowSeconds() - last_answer_seconds_ > recovery_.silence_seconds()) {
    orders_.set_void_below(std::max(orders_.void_below(), request.task() + 1));
  }
}

pb::Caller Member::caller() const {
  const MutexLock lock(&mutex_);
  return identity_.caller();
}

void Member::Publish(const pb::Report& report) {
  const MutexLock lock(&mutex_);
  report_ = report;
}

void Member::Note(const pb::Notes& notes) {
  const MutexLock lock(&mutex_);
  notes_.MergeFrom(notes);
}

Member::NoteCounts Member::CopyNotes(pb::Notes& to) const {
  to = notes_;
  to.set_sent_seconds(clock_->NowSeconds());
  return {forgotten_.first + notes_.points_size(), forgotten_.second + notes_.spans_size()};
}

void Member::ForgetNotes(NoteCounts delivered) {
  const auto forget = [](auto& list, int64_t& forgotten, int64_t count) {
    if (count > forgotten) list.DeleteSubrange(0, static_cast<int>(count - forgotten));
    forgotten = std::max(forgotten, count);
  };
  forget(*notes_.mutable_points(), forgotten_.first, delivered.first);
  forget(*notes_.mutable_spans(), forgotten_.second, delivered.second);
}

Status Member::CheckTask() const {
  const MutexLock lock(&mutex_);
  if (task_ >= orders_.void_below()) return OkStatus();
  return absl::AbortedError("the master has called the task off, or is out of reach");
}

bool Member::PauseRequested() const {
  const MutexLock lock(&mutex_);
  return task_ == orders_.pause();
}

}  // namespace oarlock
