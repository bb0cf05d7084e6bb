#include "rpc/table_frames.h"
#include "tests/sim/links.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

class TableLinks final : public TableTransport {
 public:
  TableLinks(World& world, SimProcess& process, const pb::LoadTask& task, StillWanted wanted)
      : world_(world), process_(process), wanted_(std::move(wanted)) {
    for (const std::string& address : task.pservers())
      servers_.push_back(&world.processes[std::stoi(address)]);
  }

  Status Send(std::span<CallEnvelope* const> calls) override {
    calls_ = calls;
    return OkStatus();
  }

  Status Receive() override {
    std::vector<CallEnvelope> repeats;
    repeats.reserve(calls_.size());
    for (const CallEnvelope* call : calls_) repeats.push_back(*call);
    Status status = Deliver(calls_, repeats);
    for (size_t i = 0; i < calls_.size(); ++i) {
      servers_[i]->pserver->Withdraw(calls_[i]);
      servers_[i]->pserver->Withdraw(&repeats[i]);
    }
    return status;
  }

 private:
  Status Await(absl::FunctionRef<bool()> condition, const SimProcess& server) {
    while (!condition()) {
      if (server.crashed || server.ended || process_.crashed) return Lost();
      OARLOCK_TRY(wanted_());
      world_.fibers.Sleep(0.002);
    }
    return OkStatus();
  }

  Status Deliver(std::span<CallEnvelope* const> calls, std::span<CallEnvelope> repeats) {
    for (size_t i = 0; i < calls.size(); ++i) {
      const SimProcess& server = *servers_[i];
      if (!world_.Carry(process_)) return Lost();
      OARLOCK_TRY(Await([&] { return Answers(world_, server); }, server));
      server.pserver->Submit(calls[i]);
      if (world_.Chance(0.5F)) server.pserver->WorkAhead();
      if (world_.Chance(world_.faults.repeated)) server.pserver->Submit(&repeats[i]);
      if (world_.Chance(world_.faults.repeated)) RepeatLate(*calls[i], server);
    }
    for (size_t i = 0; i < calls.size(); ++i) {
      OARLOCK_TRY(Await([&] { return calls[i]->result.has_value(); }, *servers_[i]));
      OARLOCK_TRY(world_.Carry(process_) ? calls[i]->result.value_or(Lost()) : Lost());
    }
    return OkStatus();
  }

  // The copy's sender is gone at once, so it joins no round that it cannot complete.
  void RepeatLate(const CallEnvelope& call, const SimProcess& server) {
    CallData data;
    data.StartRequest(call);
    std::string bytes(data.bytes_left(), '\0');
    data.Take(bytes);
    world_.fibers.Spawn([&world = world_, &server, header = HeaderOf(call), bytes] {
      world.fibers.Sleep(world.random.Uniform(0, 0.3F));
      if (!Answers(world, server)) return;
      ReceivedCall copy;
      Must(copy.Reset(header));
      CallData received;
      received.StartRequest(copy.envelope());
      received.Put(bytes);
      server.pserver->Submit(&copy.envelope());
      server.pserver->Withdraw(&copy.envelope());
    });
  }

  World& world_;
  SimProcess& process_;
  StillWanted wanted_;
  std::vector<SimProcess*> servers_;
  std::span<CallEnvelope* const> calls_;
};

class SimCollective final : public HostCollective {
 public:
  SimCollective(World& world, SimProcess& process, Group group, std::string name)
      : world_(world), process_(process), group_(std::move(group)), name_(std::move(name)) {}

 private:
  Status Sum(std::span<float> values) override {
    if (!world_.Carry(process_)) return Lost();
    auto& by_rank = world_.rounds[Cat(name_, "/", rounds_++)];
    by_rank[group_.rank].assign(values.begin(), values.end());
    const double deadline = world_.fibers.NowSeconds() + group_.timeout_seconds;
    while (std::ssize(by_rank) < group_.size) {
      if (world_.fibers.NowSeconds() > deadline) return Lost();
      world_.fibers.Sleep(0.002);
    }
    std::ranges::fill(values, 0.0F);
    for (const auto& [rank, own] : by_rank)
      std::ranges::transform(values, own, values.begin(), std::plus());
    return world_.Carry(process_) ? OkStatus() : Lost();
  }

  World& world_;
  SimProcess& process_;
  Group group_;
  std::string name_;
  int rounds_ = 0;
};

}  // namespace

std::unique_ptr<TableTransport> LinkToTables(World& world, SimProcess& process,
                                             const pb::LoadTask& task, StillWanted wanted) {
  return std::make_unique<TableLinks>(world, process, task, std::move(wanted));
}

StatusOr<std::unique_ptr<Collective>> LinkToGroup(World& world, SimProcess& process,
                                                  const Group& group) {
  OARLOCK_TRY(group.rank == 0 ? group.set("name", Cat(world.random.Next())) : OkStatus());
  OARLOCK_ASSIGN(std::string name, group.get("name"));
  return std::make_unique<SimCollective>(world, process, group, std::move(name));
}

}  // namespace oarlock
