// The roles on their real threads and locks, with no sockets, so that ThreadSanitizer sees them
// whole.
#include "base/log.h"
#include "checkpoint/part.h"
#include "kernels/registry.h"
#include "preflight/preflight.h"
#include "rpc/shared_tables.h"
#include "runtime/master_host.h"
#include "runtime/member_threads.h"
#include "runtime/prefetch.h"
#include "runtime/pserver_host.h"
#include "tests/support/check.h"
#include "trainer/trainer.h"

namespace oarlock {
namespace {

using namespace std::chrono_literals;

// The all-reduces of all views.
class Meeting {
 public:
  Status Sum(const std::string& round, const Group& group, std::span<float> values) {
    std::unique_lock lock(mutex_);
    auto& by_rank = rounds_[round];
    by_rank[group.rank].assign(values.begin(), values.end());
    arrived_.notify_all();
    while (std::ssize(by_rank) < group.size) {
      OARLOCK_TRY(group.wanted());
      arrived_.wait_for(lock, 50ms);
    }
    std::ranges::fill(values, 0.0F);
    for (const auto& [rank, own] : by_rank)
      std::ranges::transform(values, own, values.begin(), std::plus());
    return OkStatus();
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::map<std::string, std::map<int, std::vector<float>>> rounds_;
};

class ThreadedJob : public testing::Test {
 protected:
  static constexpr int kRows = 6000;

  void SetUp() override {
    Must(LogToFile("/dev/null"));
    std::string rows = "y,a,b\n";
    for (int i = 0; i < kRows; ++i)
      rows += Cat(i % 500 == 0 ? 7 : i % 2, ",", i, ",", i % 900, "\n");
    dir_.Write("rows.csv", rows);
    job_file_ = dir_.Write("job.yaml", R"(
      data: {train: rows.csv, eval: rows.csv, label: y, sparse: [a, b]}
      model: {embedding_dim: 2, hidden: 3}
      train: {epochs: 3, batch_size: 600, lanes: 4}
      checkpoint: {every_steps: 2}
    )");
  }

  std::unique_ptr<MemberThreads> StartTrainer(MasterHost& master, PserverHost& pserver, int index) {
    const auto connect_group = [this](const Group& group) -> StatusOr<std::unique_ptr<Collective>> {
      OARLOCK_TRY(group.rank == 0 ? group.set("name", Cat(++groups_)) : OkStatus());
      OARLOCK_ASSIGN(const std::string name, group.get("name"));
      return std::make_unique<CallbackCollective>(
          [this, group, name, round = 0](std::span<float> values) mutable {
            return meeting_.Sum(Cat(name, "/", round++), group, values);
          });
    };
    return std::make_unique<MemberThreads>(
        &master, Identity("", pb::TRAINER, index, ""),
        std::make_shared<Trainer>(TrainerEnv{
            .ops = &ops_,
            .storage = &storage_,
            .clock = &clock_,
            .pool = &pool_,
            .make_replica =
                [this](const ModelPlan* plan, DenseState dense, const pb::TrainConfig& train) {
                  return MakeCpuReplica(&ops_, plan, std::move(dense), &pool_, train.exact());
                },
            .connect_tables = [&](const pb::LoadTask& task,
                                  StillWanted wanted) -> std::unique_ptr<TableTransport> {
              if (task.rank() == 0)
                return std::make_unique<LocalTransport>(&pserver, std::move(wanted));
              return Must(ConnectSharedTables(task.local_addresses(0), "", 300, std::move(wanted)));
            },
            .connect_group = connect_group,
            .pservers_sum_dense = [this](size_t, int) { return pservers_sum_dense_; },
            .make_source =
                [](InputReader read, int64_t steps) {
                  return std::make_unique<PrefetchedInput>(std::move(read), steps);
                }}));
  }

  // With `replace`, a new trainer takes the last one's place after the first checkpoints.
  pb::Manifest Run(const std::vector<std::string>& settings, int trainers, bool replace) {
    const JobRequest request{job_file_, settings, Cat(dir_.path(), "/out", runs_++), trainers, 1};
    const MasterConfig config = Must(Preflight(request, ops_, storage_)).config;
    MasterHost master;
    master.Open(Must(Master::Start(config, &storage_, &clock_)), "");
    const auto pserver = std::make_shared<PserverHost>(&storage_, &pool_);
    const auto server = Must(ServeSharedTables(pserver.get()));
    pb::JoinRequest identity = Identity("", pb::PSERVER, 0, "");
    identity.set_local_address(server->address());
    std::vector<std::unique_ptr<MemberThreads>> members;
    members.push_back(std::make_unique<MemberThreads>(
        &master, identity, pserver, [&](Member& member) { pserver->Tend(member); }));
    for (int i = 0; i < trainers; ++i) members.push_back(StartTrainer(master, *pserver, i));
    for (;; std::this_thread::yield()) {
      if (const std::optional<StatusOr<int>> outcome = master.Tick()) {
        EXPECT_TRUE(outcome->ok()) << outcome->status();
        break;
      }
      if (Must(master.GetStatus({})).checkpoint_step() > 0 && std::exchange(replace, false)) {
        members.push_back(StartTrainer(master, *pserver, trainers - 1));
      }
    }
    return Must(CheckpointStore(&storage_, CheckpointDir(config.job_dir)).Latest())
        .value_or(pb::Manifest());
  }

  TempDir dir_;
  std::string job_file_;
  OpRegistry ops_ = BuiltinOps();
  LocalStorage storage_;
  SystemClock clock_;
  ThreadPool pool_{16};  // So many that these small batches are read in several parts.
  Meeting meeting_;
  std::atomic<int> groups_ = 0;
  int runs_ = 0;
  bool pservers_sum_dense_ = true;
};

TEST_F(ThreadedJob, ExactTrainersGiveOneModelWhileOneIsReplaced) {
  const std::string alone = ModelDigest(Run({"train.exact=true"}, 1, false));
  for (const bool by_pservers : {false, true}) {
    pservers_sum_dense_ = by_pservers;
    EXPECT_EQ(ModelDigest(Run({"train.exact=true"}, 3, true)), alone);
  }
}

TEST_F(ThreadedJob, ATrialsThreadsMakeTheSameChoiceOnAnyNumberOfTrainers) {
  // Few rows with noisy labels, so that the trial's runs stay short.
  std::string rows = "y,a,b\n";
  for (int i = 0; i < 400; ++i) rows += Cat(i % 7 < 2 + i % 3 ? 1 : 0, ",", i % 3, ",", i, "\n");
  dir_.Write("rows.csv", rows);
  const std::vector<std::string> settings = {"train.exact=true", "train.epochs=null",
                                             "train.batch_size=100"};
  const pb::Manifest alone = Run(settings, 1, false);
  const pb::Manifest together = Run(settings, 2, false);
  EXPECT_GT(alone.trial().runs_size(), 1);
  EXPECT_EQ(together.trial().DebugString(), alone.trial().DebugString());
  EXPECT_EQ(ModelDigest(together), ModelDigest(alone));
}

TEST_F(ThreadedJob, AsyncTrainersTrainEveryRowWhileOneIsReplaced) {
  EXPECT_EQ(Run({"train.mode=async"}, 3, true).progress().rows_trained(),
            3 * (kRows - kRows / 500));
}

}  // namespace
}  // namespace oarlock
