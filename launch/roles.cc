#include "launch/roles.h"

#include <unistd.h>

#include <filesystem>

#include "base/log.h"
#include "kernels/registry.h"
#include "launch/hosts.h"
#include "launch/job_folder.h"
#include "launch/member_threads.h"
#include "launch/prefetch.h"
#include "launch/process.h"
#include "rpc/grpc.h"
#include "trainer/trainer.h"

namespace oarlock {
namespace {

constexpr double kPollSeconds = 0.02;
constexpr double kMasterTimeoutSeconds = 10;

// What the roles of one process share.
struct Resources {
  explicit Resources(int threads) : pool(threads) {}

  OpRegistry ops = BuiltinOps();
  LocalStorage storage;
  SystemClock clock;
  ThreadPool pool;
};

// A pserver that listens. It may join the job, leave it and join again.
class ListeningPserver {
 public:
  static StatusOr<std::unique_ptr<ListeningPserver>> Start(Resources& resources,
                                                           const std::string& listen) {
    auto pserver = std::make_unique<ListeningPserver>();
    pserver->host = std::make_shared<PserverHost>(&resources.storage, &resources.pool);
    OARLOCK_ASSIGN(pserver->server, ServeTables(pserver->host.get(), listen));
    return pserver;
  }

  void Join(MasterApi* master, const std::string& job_dir, int index) {
    member = std::make_unique<MemberThreads>(
        master, Identity(job_dir, pb::PSERVER, index, server->address()), host,
        [this](Member& own) { host->Tend(own); });
  }

  // Once it has left.
  void Clear() {
    host->Hold([](Pserver& pserver) { pserver.Clear(); });
    member.reset();
  }

  std::shared_ptr<PserverHost> host;
  std::unique_ptr<RpcServer> server;
  std::unique_ptr<MemberThreads> member;
};

// `local`, unless null, is reached without a socket while it is the job's only pserver.
std::unique_ptr<MemberThreads> StartTrainer(MasterApi* master, const std::string& job_dir,
                                            Resources& resources, const Compute& compute, int index,
                                            const std::string& host,
                                            const ListeningPserver* local) {
  LogInfo("device: ", compute.description());
  compute.AddKernels(resources.ops);
  TrainerEnv env{.ops = &resources.ops,
                 .storage = &resources.storage,
                 .clock = &resources.clock,
                 .index_cache_dir = IndexCacheDir(),
                 .make_replica =
                     [&resources, compute](const ModelPlan* plan, DenseState dense,
                                           const pb::TrainConfig& train) {
                       return compute.MakeReplica(&resources.ops, plan, std::move(dense), train,
                                                  &resources.pool);
                     },
                 .connect_tables = [local](const pb::LoadTask& task,
                                           StillWanted wanted) -> std::unique_ptr<TableTransport> {
                   if (local != nullptr && task.pservers(0) == local->server->address()) {
                     return std::make_unique<LocalTransport>(local->host.get(), std::move(wanted));
                   }
                   return ConnectTables({task.pservers().begin(), task.pservers().end()},
                                        task.manifest().job().recovery().step_seconds(),
                                        std::move(wanted));
                 },
                 .connect_group = [compute](const Group& group) { return compute.Connect(group); },
                 .make_source =
                     [](InputReader read, int64_t steps) {
                       return std::make_unique<PrefetchedInput>(std::move(read), steps);
                     }};
  pb::JoinRequest identity = Identity(job_dir, pb::TRAINER, index, host);
  identity.mutable_gpus()->Add(compute.gpu_ids().begin(), compute.gpu_ids().end());
  return std::make_unique<MemberThreads>(master, identity,
                                         std::make_shared<Trainer>(std::move(env)));
}

// Waits a moment, and passes a request to stop on to the master. `member` is null in the master.
void RelaySignal(MasterApi& master, StopSignal& signal, const Member* member) {
  const StopSignal::Event event = signal.Await(kPollSeconds);
  if (event == StopSignal::Event::kNone) return;
  pb::StopRequest request;
  request.set_signal(signal.number());
  if (member != nullptr) *request.mutable_caller() = member->caller();
  const bool in_job = member == nullptr || request.caller().generation() != 0;
  if (event == StopSignal::Event::kStop && in_job && master.Stop(request).ok()) return;
  LogWarning("ending at once on a signal");
  _exit(128 + signal.number());
}

// A member's way to its master, whom it looks up in the job's folder when out of reach.
class MasterTrail {
 public:
  // `where` is an address, or the job's folder.
  explicit MasterTrail(const std::string& where) {
    std::error_code error;
    const bool is_folder =
        where.find(':') == std::string::npos || std::filesystem::is_directory(where, error);
    if (is_folder) job_dir_ = CanonicalDir(where);
    // No server has port 0.
    master_ = ConnectMaster(is_folder ? "127.0.0.1:0" : where, kMasterTimeoutSeconds);
    Follow("");
  }

  MasterApi* master() const { return master_.get(); }
  // Empty if it is not known yet. With it, a member cannot join another job at a stale address.
  const std::string& job_dir() const { return job_dir_; }

  void Follow(const std::string& joined_dir) {
    if (!joined_dir.empty()) job_dir_ = joined_dir;
    if (job_dir_.empty() || !master_->IsOutOfReach()) return;
    const std::optional<MasterContact> contact = FindMaster(storage_, job_dir_);
    if (contact) master_->MoveTo(contact->address);
  }

 private:
  LocalStorage storage_;
  std::string job_dir_;
  std::unique_ptr<RemoteMaster> master_;
};

StatusOr<int> AwaitMember(MasterTrail& trail, const MemberThreads& threads) {
  for (StopSignal signal;; RelaySignal(*trail.master(), signal, &threads.member())) {
    trail.Follow(threads.member().job_dir());
    const std::optional<Status> result = threads.Result();
    if (!result) continue;
    OARLOCK_TRY(*result);
    return signal.number() == 0 ? 0 : 128 + signal.number();
  }
}

// Runs the master's own pserver for as long as the job has a place for it.
Status TendOwnPserver(MasterHost& master, const pb::JobStatus& status, Resources& resources,
                      const std::string& listen, std::unique_ptr<ListeningPserver>& pserver) {
  if (pserver != nullptr && pserver->member != nullptr) {
    if (pserver->member->Result()) pserver->Clear();
    return OkStatus();
  }
  if (std::ranges::count(status.places(), kMastersPserver, &pb::ProcessStatus::index) == 0)
    return OkStatus();
  if (pserver == nullptr) {
    OARLOCK_ASSIGN(pserver,
                   ListeningPserver::Start(resources, listen.substr(0, listen.rfind(':')) + ":0"));
  }
  pserver->Join(&master, status.job_dir(), kMastersPserver);
  return OkStatus();
}

}  // namespace

StatusOr<int> RunMaster(const JobPlan& plan, const MasterOptions& options) {
  const std::string& job_dir = plan.config.job_dir;
  const int threads = options.trainer ? options.trainer->threads() : UsableCores();
  Resources resources(plan.config.sizes.pservers == 0 ? threads : 1);
  // A master that cannot listen must not fence the one that does.
  MasterHost master;
  OARLOCK_ASSIGN(const auto server, ServeMaster(&master, options.listen));
  MasterConfig config = plan.config;
  config.record_job = [&](const pb::Job& job) {
    return RecordSettings(resources.storage, job_dir, job);
  };
  OARLOCK_ASSIGN(auto logic,
                 Master::Start(std::move(config), &resources.storage, &resources.clock));
  OARLOCK_TRY(RecordJob(resources.storage, plan.config));
  const MasterContact contact{server->address(), getpid()};
  master.Open(std::move(logic), contact.address);
  OARLOCK_TRY(PublishMaster(resources.storage, job_dir, contact));
  LogInfo("the master listens on ", contact.address);

  std::unique_ptr<ListeningPserver> pserver;
  OARLOCK_TRY(
      TendOwnPserver(master, master.GetStatus({}).value(), resources, options.listen, pserver));
  const auto trainer = options.trainer ? StartTrainer(&master, job_dir, resources, *options.trainer,
                                                      0, "127.0.0.1", pserver.get())
                                       : nullptr;

  for (StopSignal signal;; RelaySignal(master, signal, nullptr)) {
    if (const std::optional<StatusOr<int>> outcome = master.Tick()) {
      RetractMaster(resources.storage, job_dir, contact);
      return *outcome;
    }
    const pb::JobStatus status = master.GetStatus({}).value();
    Status tended = TendOwnPserver(master, status, resources, options.listen, pserver);
    if (tended.ok() && options.tend) tended = options.tend(status);
    if (!tended.ok()) master.End(tended);
  }
}

StatusOr<int> RunPserver(const MemberOptions& options) {
  Resources resources(options.compute.ThreadCount());
  MasterTrail trail(options.master);
  OARLOCK_ASSIGN(const auto pserver, ListeningPserver::Start(resources, options.listen));
  pserver->Join(trail.master(), trail.job_dir(), options.index);
  return AwaitMember(trail, *pserver->member);
}

StatusOr<int> RunTrainer(const MemberOptions& options) {
  OARLOCK_ASSIGN(const Compute compute,
                 Compute::Choose(options.compute, options.index, options.listen));
  Resources resources(compute.threads());
  MasterTrail trail(options.master);
  const auto trainer = StartTrainer(trail.master(), trail.job_dir(), resources, compute,
                                    options.index, options.listen, nullptr);
  return AwaitMember(trail, *trainer);
}

}  // namespace oarlock
