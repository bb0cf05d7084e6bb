#include "runtime/member_threads.h"

#include <unistd.h>

#include <random>

#include "base/memory.h"

namespace oarlock {

pb::JoinRequest Identity(const std::string& job_dir, pb::Role role, int index,
                         const std::string& address) {
  std::random_device entropy;
  pb::JoinRequest identity;
  identity.mutable_caller()->set_role(role);
  identity.mutable_caller()->set_index(index);
  identity.mutable_caller()->set_incarnation(uint64_t{entropy()} << 32 | entropy());
  identity.set_pid(getpid());
  identity.set_address(address);
  identity.set_job_dir(job_dir);
  return identity;
}

MemberThreads::MemberThreads(MasterApi* master, const pb::JoinRequest& identity,
                             std::shared_ptr<Worker> worker,
                             const std::function<void(Member&)>& before_beat)
    : member_(master, &clock_, identity,
              [this](std::function<void()> save) { saves_ = std::jthread(std::move(save)); }),
      // The worker goes first, as it may hold threads that use the member. An exception must end
      // the process: in the future, nobody might look at it, and the job would wait for this
      // member.
      served_(std::async(std::launch::async,
                         [this, worker = std::move(worker)]() mutable noexcept {
                           return member_.Serve(*std::exchange(worker, nullptr));
                         })),
      beats_([this, before_beat, served = served_] {
        const std::chrono::duration<double> period(Member::kBeatSeconds);
        while (served.wait_for(period) == std::future_status::timeout) {
          if (before_beat) before_beat(member_);
          member_.Beat(ResidentBytes());
        }
      }) {}

std::optional<Status> MemberThreads::Result() const {
  if (served_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return std::nullopt;
  return served_.get();
}

}  // namespace oarlock
