#include "launch/roles.h"

#include <unistd.h>

#include "base/log.h"
#include "kernels/registry.h"
#include "launch/last_words.h"
#include "rpc/grpc.h"
#include "rpc/shared_tables.h"
#include "rpc/table_routes.h"
#include "runtime/index_thread.h"
#include "runtime/job_folder.h"
#include "runtime/master_host.h"
#include "runtime/master_trail.h"
#include "runtime/member_threads.h"
#include "runtime/monitor.h"
#include "runtime/prefetch.h"
#include "runtime/process.h"
#include "runtime/pserver_host.h"
#include "runtime/security.h"
#include "trainer/trainer.h"

namespace oarlock {
namespace {

constexpr double kPollSeconds = 0.02;

// What the roles of one process share.
struct Resources {
  Resources(int threads, Access access) : access(std::move(access)), pool(threads) {}

  OpRegistry ops = BuiltinOps();
  Access access;
  AnyStorage storage;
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
    OARLOCK_ASSIGN(pserver->server, ServeTables(pserver->host.get(), listen, resources.access,
                                                resources.pool.threads()));
    // Without it, trainers on this host use gRPC too.
    if (auto shared = ServeSharedTables(pserver->host.get()); shared.ok()) {
      pserver->shared_server = *std::move(shared);
    } else {
      LogWarning("trainers cannot share memory with this pserver: ", Message(shared.status()));
    }
    return pserver;
  }

  void Join(MasterApi* master, const std::string& job_dir, int index) {
    pb::JoinRequest identity = Identity(job_dir, pb::PSERVER, index, server->address());
    if (shared_server != nullptr) identity.set_local_address(shared_server->address());
    member = std::make_unique<MemberThreads>(master, identity, host,
                                             [this](Member& own) { host->Tend(own); });
  }

  // Once it has left.
  void Clear() {
    host->WithPserver([](Pserver& pserver) { pserver.Clear(); });
    member.reset();
  }

  std::shared_ptr<PserverHost> host;
  std::unique_ptr<RpcServer> server;
  std::unique_ptr<RpcServer> shared_server;
  std::unique_ptr<MemberThreads> member;
};

// `local`, unless null, is reached without a socket while it is the job's only pserver.
std::unique_ptr<MemberThreads> StartTrainer(MasterApi* master, const std::string& job_dir,
                                            Resources& resources, const Compute& compute, int index,
                                            const std::string& host,
                                            const ListeningPserver* local) {
  LogInfo("device: ", compute.description());
  compute.AddKernels(resources.ops);
  TrainerEnv env{
      .ops = &resources.ops,
      .storage = &resources.storage,
      .clock = &resources.clock,
      .pool = &resources.pool,
      .index_cache_dir = CacheDir(),
      .make_replica =
          [&resources, compute](const ModelPlan* plan, DenseState dense,
                                const pb::TrainConfig& train) {
            return compute.MakeReplica(&resources.ops, plan, std::move(dense), train,
                                       &resources.pool);
          },
      .connect_tables = [local, &resources](const pb::LoadTask& task,
                                            StillWanted wanted) -> std::unique_ptr<TableTransport> {
        if (local != nullptr && task.pservers(0) == local->server->address()) {
          return std::make_unique<LocalTransport>(local->host.get(), std::move(wanted));
        }
        return ConnectPservers(task, resources.access, wanted);
      },
      .connect_group = [compute](const Group& group) { return compute.Connect(group); },
      .make_source =
          [](InputReader read, int64_t steps) {
            return std::make_unique<PrefetchedInput>(std::move(read), steps);
          },
      .index_ahead = std::make_shared<IndexThread>()};
  pb::JoinRequest identity = Identity(job_dir, pb::TRAINER, index, host);
  identity.set_threads(resources.pool.threads());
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

// For a process that has a thread which will not return.
[[noreturn]] void EndAtOnce(const Status& error, bool is_role, Monitor& monitor) {
  monitor.Clear();
  TellError(error, is_role);
  _exit(ExitStatus(error));
}

StatusOr<int> AwaitMember(MasterTrail& trail, const MemberThreads& threads,
                          const RoleContext& context, const MemberOptions& options) {
  const Member& member = threads.member();
  StopSignal& signal = *context.signal;
  for (;; RelaySignal(*trail.master(), signal, &member)) {
    trail.Follow(member.job_dir());
    const bool is_alone = trail.master()->IsOutOfReach();
    if (is_alone || member.job_dir().empty()) {
      context.monitor->Clear();
    } else {
      context.monitor->Show(options.role, member.report());
    }
    const std::optional<Status> result = threads.Result();
    if (!result && !(is_alone && options.has_job_ended && options.has_job_ended())) continue;
    OARLOCK_TRY(result.value_or(OkStatus()));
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

StatusOr<int> RunMaster(const JobPlan& plan, const RoleContext& context,
                        const MasterOptions& options) {
  const std::string& job_dir = plan.config.job_dir;
  const int threads = options.trainer ? options.trainer->threads() : UsableCores();
  Resources resources(plan.config.sizes.pservers == 0 ? threads : 1, context.access);
  // A master that cannot listen must not fence the one that does.
  MasterHost master;
  OARLOCK_ASSIGN(const auto server, ServeMaster(&master, context.listen, context.access));
  MasterConfig config = plan.config;
  config.record_job = [&](const pb::Job& job, const pb::Model& model) {
    return RecordJob(resources.storage, job_dir, job, model);
  };
  OARLOCK_ASSIGN(auto logic,
                 Master::Start(std::move(config), &resources.storage, &resources.clock));
  OARLOCK_TRY(RecordJob(resources.storage, job_dir, plan.config.job, plan.config.model));
  OARLOCK_TRY(context.access.tls ? OkStatus() : ForgetJobTls(job_dir));
  if (context.access.secret != nullptr) {
    OARLOCK_ASSIGN(std::string secret, KeepSecret(job_dir));
    context.access.secret->Set(std::move(secret));
  }
  const MasterContact contact{server->address(), getpid(), context.access.tls.has_value()};
  master.Open(std::move(logic), contact.address);
  OARLOCK_TRY(PublishMaster(resources.storage, job_dir, contact));
  LogInfo("the master listens on ", contact.address);

  std::unique_ptr<ListeningPserver> pserver;
  OARLOCK_TRY(
      TendOwnPserver(master, master.GetStatus({}).value(), resources, context.listen, pserver));
  const auto trainer = options.trainer ? StartTrainer(&master, job_dir, resources, *options.trainer,
                                                      0, "127.0.0.1", pserver.get())
                                       : nullptr;

  for (;; RelaySignal(master, *context.signal, nullptr)) {
    if (const std::optional<StatusOr<int>> outcome = master.Tick()) {
      if (master.IsStuck())
        EndAtOnce(outcome->status(), /*is_role=*/!options.trainer, *context.monitor);
      if (RetractMaster(resources.storage, job_dir, contact)) ForgetSecret(job_dir);
      return *outcome;
    }
    const pb::JobStatus status = master.GetStatus({}).value();
    context.monitor->Show(status);
    Status tended = TendOwnPserver(master, status, resources, context.listen, pserver);
    if (tended.ok() && options.tend) tended = options.tend(master, status);
    if (!tended.ok()) master.End(tended);
  }
}

StatusOr<int> RunMember(const RoleContext& context, const MemberOptions& options) {
  Resources resources(options.compute.threads(), context.access);
  MasterTrail trail(options.master, context.access);
  if (options.role == pb::TRAINER) {
    const auto trainer = StartTrainer(trail.master(), trail.job_dir(), resources, options.compute,
                                      options.index, context.listen, nullptr);
    return AwaitMember(trail, *trainer, context, options);
  }
  OARLOCK_ASSIGN(const auto pserver, ListeningPserver::Start(resources, context.listen));
  pserver->Join(trail.master(), trail.job_dir(), options.index);
  return AwaitMember(trail, *pserver->member, context, options);
}

}  // namespace oarlock
