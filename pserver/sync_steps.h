#pragma once

#include "engine/plan/lane_tree.h"
#include "pserver/gradient_sum.h"
#include "pserver/parameters.h"
#include "pserver/steps.h"

namespace oarlock {

// A step has two rounds, and each is answered only when every trainer's call is in. Pushes are
// summed in a fixed order, and staged. The next step's pulls commit them: a trainer pulls only
// after the all-reduce, and enters that only when all pservers have staged its push. So once any
// process has applied a step, every pserver holds all it needs to apply it too.
class SyncSteps final : public Steps {
 public:
  // `owned` and `pool` must outlive it.
  SyncSteps(OwnedParameters* owned, ThreadPool* pool, const pb::LoadTask& task);
  ~SyncSteps() override;

  void Submit(CallEnvelope* envelope) override;
  void Withdraw(CallEnvelope* envelope) override { std::erase(waiting_, envelope); }
  Status CommitStaged(int64_t steps, const Grants& grants) override;

 private:
  enum class Stage : uint8_t { kCommitted, kPulled, kStaged };

  // By sender. The step's sum ends in the first.
  struct TableStep {
    std::vector<Keys> pulled;
    std::vector<GradientSum> sums;
  };

  // One call from each sender, in their order. All are pulls, or all are pushes.
  using Round = std::vector<CallEnvelope*>;

  // These give the answer to a call that needs no other, and none for one that joins the round.
  std::optional<Status> AnswerAlone(CallEnvelope& envelope);
  std::optional<Status> AnswerAlone(PullCall& pull);
  std::optional<Status> AnswerAlone(const PushCall& push, int sender) const;
  Status OutOfTurn(int64_t step) const;

  Status AnswerPulls(const Round& pulls);
  Status StagePushes(const Round& pushes);
  // Returns whether the sum is finite.
  bool Sum(size_t table, const Round& pushes);
  Status Commit();

  OwnedParameters* owned_;
  ThreadPool* pool_;
  int senders_;
  bool exact_;
  SumOrder order_;
  GradientSum::FeatureOrder features_;

  Stage stage_ = Stage::kCommitted;
  std::vector<CallEnvelope*> waiting_;
  std::vector<TableStep> tables_;
  int64_t staged_rows_ = 0;
};

}  // namespace oarlock
