#include "tests/sim/cluster.h"

#include "pserver/worker.h"
#include "table/tablet.h"
#include "tests/sim/links.h"
#include "tests/support/check.h"
#include "trainer/trainer.h"

namespace oarlock {
namespace {

class SimPserver final : public PserverWorker {
 public:
  SimPserver(World& world, SimProcess& process)
      : PserverWorker(process.storage.get()), world_(world), process_(process) {}

 private:
  // A save is spread over several steps.
  void WithPserver(absl::FunctionRef<void(Pserver&)> body) override {
    if (world_.Chance(0.01F)) world_.Pass(process_);
    body(*process_.pserver);
  }

  World& world_;
  SimProcess& process_;
};

std::shared_ptr<Worker> MakeWorker(World& world, SimProcess& process) {
  if (process.role == pb::PSERVER) return std::make_shared<SimPserver>(world, process);
  return std::make_shared<Trainer>(TrainerEnv{
      .ops = &world.ops,
      .storage = process.storage.get(),
      .clock = &world.fibers,
      .pool = &world.pool,
      .make_replica =
          [&](const ModelPlan* plan, DenseState dense, const pb::TrainConfig& train) {
            return MakeCpuReplica(&world.ops, plan, std::move(dense), &world.pool, train.exact());
          },
      .connect_tables =
          [&](const pb::LoadTask& task, StillWanted wanted) {
            return LinkToTables(world, process, task, std::move(wanted));
          },
      .connect_group = [&](const Group& group) { return LinkToGroup(world, process, group); },
      .pservers_sum_dense = [&](size_t, int) { return !world.all_reduces; },
      .make_source = [](InputReader read,
                        int64_t) { return std::make_unique<DirectInput>(std::move(read)); }});
}

void StartMember(World& world, pb::Role role, int index) {
  pb::JoinRequest identity;
  identity.mutable_caller()->set_role(role);
  identity.mutable_caller()->set_index(index);
  identity.mutable_caller()->set_incarnation(world.random.Next());
  identity.set_address(Cat(world.processes.size()));
  SimProcess& process = world.processes.emplace_back(SimProcess{role, index});
  process.storage = world.disk.Mount([&] {
    if (world.Chance(0.03F)) world.fibers.Sleep(0.3);  // Longer than a regrouping takes.
    return world.Pass(process);
  });
  process.pserver = std::make_unique<Pserver>(process.storage.get(), &world.pool);
  const bool is_late =
      world.faults.resize_trainers && role == pb::TRAINER && index > 0 && world.Chance(0.2F);
  if (is_late)
    process.thaw_seconds =
        world.fibers.NowSeconds() + 1.5 * world.config.job.recovery().grace_seconds();
  world.fibers.Spawn([&world, &process, identity] {
    const auto link = LinkToMaster(world, process);
    const std::shared_ptr<Worker> worker = MakeWorker(world, process);
    int threads = 0;
    const Member::Spawner spawn = [&](const std::function<void()>& body) {
      ++threads;
      world.fibers.Spawn([&threads, body] {
        body();
        --threads;
      });
    };
    Member member(link.get(), &world.fibers, identity, spawn);
    spawn([&] {
      for (; !process.ended; world.fibers.Sleep(Member::kBeatSeconds)) member.Beat();
    });
    // The scheduler replaces a member that ends, whatever its reason.
    member.Serve(*worker).IgnoreError();
    process.ended = true;
    while (threads > 0) world.fibers.Sleep(0.05);
  });
}

// A chore takes no time, but the master's calls go on for a while before it and after it.
void RunChores(World& world, SimProcess& process) {
  const auto pass = [&] {
    world.fibers.Sleep(world.Chance(0.03F) ? 0.1 : 0);
    while (!process.crashed && world.fibers.NowSeconds() < process.thaw_seconds)
      world.fibers.Sleep(0.02);
    return !process.crashed;
  };
  for (Master& master = *process.master; !process.crashed && !master.Done();) {
    if (!master.has_chore()) {
      world.fibers.Sleep(0.005);
      continue;
    }
    const Chores::Chore chore = master.TakeChore();
    if (!pass()) return;
    const Chores::Sequel sequel = chore();
    if (pass()) master.FinishChore(sequel);
  }
}

void StartMaster(World& world) {
  SimProcess& process = *(world.master = &world.processes.emplace_back(SimProcess{pb::MASTER}));
  // A master can crash between any two of its writes.
  process.storage = world.disk.Mount([&] {
    process.crashed |= world.Chance(world.faults.crash);
    return !process.crashed;
  });
  auto master = Master::Start(world.config, process.storage.get(), &world.fibers);
  if (process.crashed) return;
  process.master = Must(std::move(master));
  world.fibers.Spawn([&] { RunChores(world, process); });
  world.fibers.Spawn([&] {
    for (; !process.crashed && !process.master->Done(); world.fibers.Sleep(0.02)) {
      if (world.fibers.NowSeconds() >= process.thaw_seconds) process.master->Tick();
    }
    process.ended = &process != world.master;
  });
}

void FillPlaces(World& world) {
  for (; !world.IsOver(); world.fibers.Sleep(0.05)) {
    if (world.master->crashed || world.master->given_up) {
      StartMaster(world);
      continue;
    }
    const pb::JobStatus status = Must(world.master->master->GetStatus({}));
    for (const pb::ProcessStatus& place : status.places()) {
      const auto fills = [&](const SimProcess& p) {
        return p.role == place.role() && p.index == place.index() && !p.crashed && !p.ended &&
               !p.given_up;
      };
      if (std::ranges::none_of(world.processes, fills))
        StartMember(world, place.role(), place.index());
    }
  }
  for (SimProcess& process : world.processes) process.crashed |= &process != world.master;
}

}  // namespace

Outcome SimulateJob(const MasterConfig& config, uint64_t seed, Faults faults) {
  constexpr double kMostSeconds = 600;
  World world(config, seed, faults);
  StartMaster(world);
  world.fibers.Spawn([&] { FillPlaces(world); });
  if (!world.fibers.Run(kMostSeconds)) return {absl::DeadlineExceededError("the job hangs")};
  // What the job says that it saved must survive this.
  const auto storage = world.disk.Mount([] { return false; });
  Outcome outcome{.error = world.master->master->Outcome().status(),
                  .rejected = storage->ReadAll(config.job_dir + "/rejected.tsv").value_or(""),
                  .metrics = storage->ReadAll(config.job_dir + "/metrics.jsonl").value_or(""),
                  .summary = storage->ReadAll(SummaryPath(config.job_dir)).value_or("")};
  if (!outcome.error.ok()) return outcome;
  world.disk.CutPower(world.random);
  const CheckpointStore store(storage.get(), CheckpointDir(config.job_dir));
  outcome.checkpoint = Must(store.Latest()).value_or(pb::Manifest());
  const Tables tables = Must(LoadTables(*storage, store.dir(), outcome.checkpoint));
  std::vector<float> weights(tables[0]->width());
  for (int tablet = 0; tablet < kTablets; ++tablet) {
    tables[0]->rows().ForEach(tablet, [&](const char* record) {
      tables[0]->layout().ReadWeights(record, 1, weights.data());
      outcome.weights[RowRecord::Key(record)] = weights[0];
    });
  }
  return outcome;
}

}  // namespace oarlock
