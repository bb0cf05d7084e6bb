#include "runtime/master_host.h"

#include <unistd.h>

#include <chrono>

#include "base/memory.h"

namespace oarlock {

MasterHost::~MasterHost() {
  const MutexLock lock(&mutex_);
  is_closed_ = true;
  new_chore_.notify_one();
}

void MasterHost::Open(std::unique_ptr<Master> master, const std::string& address) {
  const MutexLock lock(&mutex_);
  master_ = std::move(master);
  address_ = address;
  chores_ = std::jthread([this] { RunChores(); });
}

void MasterHost::RunChores() {
  MutexLock lock(&mutex_);
  while (!is_closed_) {
    if (!master_->has_chore()) {
      lock.Wait(new_chore_);
      continue;
    }
    const Chores::Chore chore = master_->TakeChore();
    lock.Unlock();
    const Chores::Sequel sequel = chore();
    lock.Lock();
    master_->FinishChore(sequel);
    WakeWaiters();
  }
}

void MasterHost::WakeWaiters() {
  if (master_->has_chore()) new_chore_.notify_one();
  if (std::exchange(tasks_announced_, master_->tasks_given()) != master_->tasks_given())
    new_tasks_.notify_all();
}

StatusOr<pb::Task> MasterHost::NextTask(const pb::Caller& caller) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  MutexLock lock(&mutex_);
  if (master_ == nullptr) return NotOpen();
  for (bool is_late = false;; is_late = !lock.WaitUntil(new_tasks_, deadline)) {
    StatusOr<pb::Task> task = master_->NextTask(caller);
    if (is_late || !task.ok() || task->kind_case() != pb::Task::KIND_NOT_SET) return task;
  }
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
  own.set_address(address_);
  return status;
}

void MasterHost::End(const Status& error) {
  const MutexLock lock(&mutex_);
  master_->End(error);
  WakeWaiters();
}

bool MasterHost::IsStuck() {
  const MutexLock lock(&mutex_);
  return master_->is_stuck();
}

std::optional<StatusOr<int>> MasterHost::Tick() {
  const MutexLock lock(&mutex_);
  master_->Tick();
  WakeWaiters();
  return master_->Done() ? std::optional(master_->Outcome()) : std::nullopt;
}

}  // namespace oarlock
