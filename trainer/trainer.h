#pragma once

#include <functional>
#include <memory>
#include <string>

#include "data/files/partitions.h"
#include "rpc/member.h"
#include "trainer/batch_reader.h"
#include "trainer/index_ahead.h"
#include "trainer/step_runner.h"

namespace oarlock {

// All that a trainer needs from outside. Real processes and a simulation differ only in this.
struct TrainerEnv {
  const OpRegistry* ops = nullptr;
  Storage* storage = nullptr;
  Clock* clock = nullptr;
  ThreadPool* pool = nullptr;
  std::string index_cache_dir;
  std::function<StatusOr<std::unique_ptr<Replica>>(const ModelPlan*, DenseState,
                                                   const pb::TrainConfig&)>
      make_replica;
  std::function<std::unique_ptr<TableTransport>(const pb::LoadTask&, StillWanted)> connect_tables;
  std::function<StatusOr<std::unique_ptr<Collective>>(const Group&)> connect_group;
  // The source will be asked for at most `steps` inputs.
  std::function<std::unique_ptr<InputSource>(InputReader, int64_t steps)> make_source;
  std::shared_ptr<IndexAhead> index_ahead;  // May be null.
};

// A trainer's logic. It owns no thread, and blocks only inside its environment and its Member.
class Trainer final : public Worker {
 public:
  explicit Trainer(TrainerEnv env) : env_(std::move(env)), timer_(env_.clock) {}

  Status Run(const pb::Task& task, Member& member, pb::TaskResult& result) override;

 private:
  // What lasts for one term. The dense state outlasts a broken link, until the next term's is
  // loaded.
  struct Session {
    pb::Term term;
    pb::LoadTask task;
    int64_t epoch_rows = 0;
    ModelPlan plan;
    std::unique_ptr<Replica> replica;
    std::unique_ptr<StepRunner> runner;  // Its collective goes first, and frees the replica's GPUs.
    std::shared_ptr<BatchReader> reader;
    std::unique_ptr<InputSource> source;  // In sync training.
    pb::Report report;
    std::optional<double> step_end_seconds;

    const pb::Job& job() const { return task.manifest().job(); }
    // Of the first epoch over the files. Later ones meet the same bad rows again.
    int64_t first_step() const { return CurrentPartition(task.manifest()).first_step(); }
    int64_t first_epoch_end() const { return first_step() + EpochSteps(job().train(), epoch_rows); }
  };

  Status Dispatch(const pb::Task& task, Member& member, pb::TaskResult& result);
  Status Index(const pb::Task& task, Member& member, pb::TaskResult& result) const;
  IndexAhead::Indexer IndexerFor(const pb::Task& task) const;
  Status Load(const pb::Task& task, Member& member);
  Status Connect(Member& member);
  Status Save(const pb::Task& task, Member& member, pb::TaskResult& result);
  Status Train(const pb::Task& task, Member& member);
  Status TrainAsync(const pb::Task& task, Member& member);
  Status Evaluate(const pb::Task& task, Member& member, pb::TaskResult& result);

  std::shared_ptr<BatchReader> MakeReader(pb::Split split, const pb::TrainConfig& train,
                                          int64_t epoch_rows, std::vector<int> lanes,
                                          Member& member) const;
  StatusOr<const StepInput*> BeginStep(InputSource& source, Member& member);
  pb::Coverage CoverageOf(const StepInput& input, const HasRows& has_rows) const;
  void RecordStep(const PackedBatch& batch, const StepTotals& totals, bool first_of_task);
  // Passes on any status but kOutOfRange.
  Status ExplainNonFinite(const Status& status, const StepInput& input) const;

  TrainerEnv env_;
  PhaseTimer timer_;
  std::unique_ptr<Session> session_;
};

}  // namespace oarlock
