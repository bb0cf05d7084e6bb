#include "launch/hosts.h"

#include <unistd.h>

namespace oarlock {

using namespace std::chrono_literals;

StatusOr<pb::Task> MasterHost::NextTask(const pb::Caller& caller) {
  std::unique_lock lock(mutex_);
  StatusOr<pb::Task> task;
  new_tasks_.wait_for(lock, 500ms, [&] {
    task = master_->NextTask(caller);
    return !task.ok() || task->kind_case() != pb::Task::KIND_NOT_SET;
  });
  return task;
}

StatusOr<pb::JobStatus> MasterHost::GetStatus(const pb::Empty& request) {
  const std::scoped_lock lock(mutex_);
  OARLOCK_ASSIGN(pb::JobStatus status, master_->GetStatus(request));
  const auto members = std::move(*status.mutable_processes());
  status.clear_processes();
  pb::ProcessStatus& own = *status.add_processes();
  for (const pb::ProcessStatus& member : members) {
    (holds_tables_ && member.holds_tables() ? own : *status.add_processes()) = member;
  }
  own.set_role(pb::MASTER);
  own.set_pid(getpid());
  own.set_address(address_);
  return status;
}

void MasterHost::SetAddress(const std::string& address) {
  const std::scoped_lock lock(mutex_);
  address_ = address;
}

std::optional<int> MasterHost::Tick() {
  return Call([](Master& master) -> std::optional<int> {
    master.Tick();
    return master.Done() ? std::optional(master.exit_status()) : std::nullopt;
  });
}

Status PserverHost::Serve(TableCall& call, const StillWanted& wanted) {
  std::unique_lock lock(mutex_);
  pserver_.Submit(&call);
  if (call.result) {
    lock.unlock();
    answered_.notify_all();
    return *call.result;
  }
  while (!call.result) {
    if (answered_.wait_for(lock, 50ms) == std::cv_status::no_timeout || call.result) continue;
    if (Status status = wanted(); !status.ok()) {
      pserver_.Withdraw(&call);
      return status;
    }
  }
  return *call.result;
}

Status PserverHost::Run(const pb::Task& task, Member& member, pb::TaskResult& result) {
  const std::scoped_lock lock(mutex_);
  answered_.notify_all();  // A load refuses the calls that wait.
  Status status = pserver_.Run(task, member.caller().index(), result);
  member.Publish(pserver_.Report());
  return status;
}

void PserverHost::PublishTo(Member& member) {
  const std::unique_lock lock(mutex_, 10ms);
  if (lock.owns_lock()) member.Publish(pserver_.Report());
}

}  // namespace oarlock
