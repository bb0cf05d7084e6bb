#pragma once

#include "engine/step/lane_tree.h"
#include "pserver/gradient_sum.h"
#include "pserver/shard.h"

namespace oarlock {

// A step has two rounds, and each is answered only when every trainer's call is in. Pushes are
// summed in a fixed order, and staged. The next step's pulls commit them: a trainer pulls only
// after the all-reduce, and enters that only when all pservers have staged its push. So once any
// process has applied a step, every pserver holds all it needs to apply it too.
class SyncSteps final : public Steps {
 public:
  SyncSteps(Shard* shard, ThreadPool* pool, const pb::LoadTask& task);
  ~SyncSteps() override;

  void Submit(TableCall* call) override;
  void Withdraw(TableCall* call) override { std::erase(waiting_, call); }
  Status Settle(int64_t steps, const Grants& grants) override;

 private:
  enum class Stage : uint8_t { kCommitted, kPulled, kStaged };

  // By sender. The step's sum ends in the first.
  struct TableStep {
    std::vector<Keys> pulled;
    std::vector<GradientSum> sums;
  };

  // The answer to a call that needs no other; none for one that joins the round.
  std::optional<Status> AnswerAlone(TableCall& call);
  Status Open(const std::vector<TableCall*>& pulls);
  Status StagePushes(const std::vector<TableCall*>& pushes);
  // Whether the sum is finite.
  bool Sum(size_t table, const std::vector<TableCall*>& pushes);
  Status Commit();

  Shard* shard_;
  ThreadPool* pool_;
  int senders_;
  bool exact_;
  SumOrder order_;
  GradientSum::FeatureOrder features_;

  Stage stage_ = Stage::kCommitted;
  std::vector<TableCall*> waiting_;
  std::vector<TableStep> tables_;
  int64_t staged_rows_ = 0;
};

}  // namespace oarlock
