#include "runtime/master_host.h"

#include <unistd.h>

#include "base/memory.h"

namespace oarlock {

using namespace std::chrono_literals;

StatusOr<pb::Task> MasterHost::NextTask(const pb::Caller& caller) {
  std::unique_lock lock(mutex_);
  if (master_ == nullptr) return NotOpen();
  StatusOr<pb::Task> task;
  new_tasks_.wait_for(lock, 500ms, [&] {
    task = master_->NextTask(caller);
    return !task.ok() || task->kind_case() != pb::Task::KIND_NOT_SET;
  });
  return task;
}

StatusOr<pb::JobStatus> MasterHost::GetStatus(const pb::Empty& request) {
  OARLOCK_ASSIGN(pb::JobStatus status, Forward(&MasterApi::GetStatus, request));
  const auto members = std::move(*status.mutable_processes());
  status.clear_processes();
  pb::ProcessStatus& own = *status.add_processes();
  for (const pb::ProcessStatus& member : members) {
    (member.index() == kMastersPserver ? own : *status.add_processes()) = member;
  }
  own.set_role(pb::MASTER);
  own.set_index(0);
  own.set_pid(getpid());
  own.set_resident_bytes(ResidentBytes());
  own.set_address(address_);  // It is set once, before any call succeeds.
  return status;
}

void MasterHost::Open(std::unique_ptr<Master> master, const std::string& address) {
  const std::scoped_lock lock(mutex_);
  master_ = std::move(master);
  address_ = address;
}

void MasterHost::AnnounceTasks() {
  if (std::exchange(tasks_announced_, master_->tasks_given()) != master_->tasks_given()) {
    new_tasks_.notify_all();
  }
}

void MasterHost::End(const Status& error) {
  const std::scoped_lock lock(mutex_);
  master_->End(error);
  AnnounceTasks();
}

std::optional<StatusOr<int>> MasterHost::Tick() {
  const std::scoped_lock lock(mutex_);
  master_->Tick();
  AnnounceTasks();
  return master_->Done() ? std::optional(master_->Outcome()) : std::nullopt;
}

}  // namespace oarlock
