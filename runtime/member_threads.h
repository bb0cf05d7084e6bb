#pragma once

#include <future>
#include <memory>
#include <optional>
#include <thread>

#include "rpc/member.h"

namespace oarlock {

// This process, as a member that is about to join.
pb::JoinRequest Identity(const std::string& job_dir, pb::Role role, int index,
                         const std::string& address);

// Runs a member on three threads: for its tasks, its heartbeats, and its saves. The destructor
// waits until the member has left the job. Owns the member and those threads. Any thread may call
// it.
class MemberThreads {
 public:
  // A worker that saves in the background must be kept alive by the caller too.
  MemberThreads(MasterApi* master, const pb::JoinRequest& identity, std::shared_ptr<Worker> worker,
                const std::function<void(Member&)>& before_beat = nullptr);

  ~MemberThreads() { member_.Leave(); }

  const Member& member() const { return member_; }
  // None until it has left.
  std::optional<Status> Result() const;

 private:
  SystemClock clock_;
  Member member_;
  std::jthread saves_;
  std::shared_future<Status> served_;
  std::jthread beats_;
};

}  // namespace oarlock
