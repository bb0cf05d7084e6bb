#include "tests/sim/links.h"

namespace oarlock {
namespace {

class MasterLink final : public MasterForwarder<MasterLink> {
 public:
  MasterLink(World& world, SimProcess& process) : world_(world), process_(process) {}

  template <typename Request, typename Reply>
  StatusOr<Reply> Forward(StatusOr<Reply> (MasterApi::*method)(const Request&),
                          const Request& request) {
    if (process_.crashed) return absl::PermissionDeniedError("crashed");
    if (!world_.Carry(process_)) return Lost();
    // A member may still reach a master that has been given up.
    if (target_ == nullptr || !Answers(world_, *target_)) target_ = world_.master;
    const SimProcess& target = *target_;
    if (!Answers(world_, target) || target.master == nullptr) return Lost();
    if (world_.Chance(world_.faults.repeated)) {
      world_.fibers.Spawn([&world = world_, &target, method, request] {
        world.fibers.Sleep(world.random.Uniform(0, 0.3F));
        if (Answers(world, target)) (*target.master.*method)(request).IgnoreError();
      });
    }
    StatusOr<Reply> reply = (*target.master.*method)(request);
    if (target.crashed) return Lost();
    if constexpr (std::is_same_v<Reply, pb::Task>) {
      if (reply.ok() && reply->id() == 0) world_.fibers.Sleep(0.02);  // As a real master waits.
    }
    if constexpr (std::is_same_v<Reply, pb::JoinReply>) {
      if (reply.ok()) process_.caller = reply->caller();
    }
    return world_.Carry(process_) ? reply : Lost();
  }

 private:
  World& world_;
  SimProcess& process_;
  const SimProcess* target_ = nullptr;
};

}  // namespace

std::unique_ptr<MasterApi> LinkToMaster(World& world, SimProcess& process) {
  return std::make_unique<MasterLink>(world, process);
}

}  // namespace oarlock
