#include "rpc/nccl/collective.h"

#include <chrono>
#include <cstring>
#include <thread>

#include "kernels/gpu.h"
#include "rpc/nccl/communicators.h"
#include "rpc/nccl/watchdog.h"

namespace oarlock::cuda {
namespace {

StatusOr<ncclUniqueId> ShareId(const Group& group) {
  ncclUniqueId id{};
  if (group.first_gpu == 0) {
    OARLOCK_ASSIGN(id, Communicators::NewId());
    OARLOCK_TRY(group.set("nccl", {id.internal, sizeof(id.internal)}));
    return id;
  }
  OARLOCK_ASSIGN(const std::string bytes, group.get("nccl"));
  if (bytes.size() != sizeof(id.internal)) {
    return Mistake("the trainers have different releases of NCCL");
  }
  std::memcpy(id.internal, bytes.data(), bytes.size());
  return id;
}

class NcclCollective final : public Collective {
 public:
  NcclCollective(Group group, std::span<const int> ordinals)
      : group_(std::move(group)),
        communicators_(ordinals),
        watchdog_({.wanted = group_.wanted,
                   .check = [this] { return communicators_.IsBusy().status(); },
                   .abort = [this] { communicators_.Abort(); }},
                  group_.abort_seconds) {}

  Status Connect() {
    OARLOCK_ASSIGN(const ncclUniqueId id, ShareId(group_));
    watchdog_.Arm(group_.step_seconds);  // A large cluster takes long to connect.
    OARLOCK_TRY(Issue([&] { return communicators_.Join(id, group_.first_gpu, group_.gpus); }));
    OARLOCK_TRY(Issue([&] { return communicators_.Split(); }));
    OARLOCK_TRY(Issue([&] { return communicators_.WarmUp(); }));
    return Conclude(communicators_.AwaitWarmUp());
  }

  Status Begin(std::span<const Summand> ranks, std::span<const Range> stretches) override {
    if (!watchdog_.armed()) watchdog_.Arm(group_.step_seconds);
    return Issue([&] { return communicators_.AllReduce(ranks, stretches); });
  }

  Status Finish(std::span<const Summand> ranks) override {
    watchdog_.Arm(group_.timeout_seconds);
    Status waited;
    for (const Summand& rank : ranks) waited.Update(rank.stream->Wait());
    return Conclude(waited);
  }

 private:
  // Makes the calls, and waits until NCCL has taken them in. In a step, it has at once.
  Status Issue(absl::FunctionRef<Status()> calls) {
    OARLOCK_TRY(watchdog_.Call(calls));
    for (int polls = 0;; ++polls) {
      bool busy = false;
      OARLOCK_TRY(watchdog_.Call([&]() -> Status {
        OARLOCK_ASSIGN(busy, communicators_.IsBusy());
        return OkStatus();
      }));
      if (!busy) return OkStatus();
      constexpr int kEagerPolls = 1000;
      polls < kEagerPolls ? std::this_thread::yield()
                          : std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  // Whether the sums are good, now that their streams have been waited for.
  Status Conclude(const Status& waited) {
    // An abort lets the streams go on, with values that are no sums.
    OARLOCK_TRY(watchdog_.Disarm());
    OARLOCK_TRY(waited);
    OARLOCK_TRY(watchdog_.Call([&] { return communicators_.IsBusy().status(); }));
    // A peer that aborts may pass on garbage, with no error here. It was called off first.
    return group_.wanted();
  }

  const Group group_;
  Communicators communicators_;
  Watchdog watchdog_;  // It goes first, and aborts the communicators.
};

}  // namespace

StatusOr<std::unique_ptr<Collective>> ConnectNccl(const Group& group,
                                                  std::span<const int> ordinals) {
  auto collective = std::make_unique<NcclCollective>(group, ordinals);
  OARLOCK_TRY(Annotate(collective->Connect(), "cannot connect the GPUs"));
  return collective;
}

}  // namespace oarlock::cuda
