#include "pserver/sync_steps.h"

#include <algorithm>
#include <utility>

#include "data/features/keys.h"
#include "proto/features.h"

namespace oarlock {
namespace {

SenderSum SummerFor(const pb::LoadTask& task, ThreadPool* pool) {
  const bool exact = task.manifest().job().train().exact();
  return {task.trainers(),
          exact ? TreeOrder({task.lane_counts().begin(), task.lane_counts().end()})
                : RankOrder(task.trainers()),
          exact, pool};
}

}  // namespace

SyncSteps::SyncSteps(OwnedParameters* owned, ThreadPool* pool, const pb::LoadTask& task)
    : owned_(owned),
      pool_(pool),
      summer_(SummerFor(task, pool)),
      removes_rows_(owned->budget.has_limit() ||
                    std::ranges::any_of(owned->tables, &Table::forgets)),
      waiting_(task.trainers()) {
  for (const pb::SparseColumn& column : task.manifest().job().data().sparse()) {
    features_.emplace(FeatureId(KeySpaceOf(column)), features_.size());
  }
  for (RecordSet* set : owned->sets) set->journal() = {};
  for (const auto& table : owned->tables)
    tables_.emplace_back(table.get(), task.trainers(), &features_, pool);
}

SyncSteps::~SyncSteps() {
  for (CallEnvelope* waiting : waiting_) {
    if (waiting != nullptr) waiting->result = absl::AbortedError("the job's members have changed");
  }
}

void SyncSteps::Submit(CallEnvelope* envelope) {
  if (Status status = Check(*envelope); !status.ok()) {
    envelope->result = std::move(status);
    return;
  }
  envelope->result.reset();
  waiting_[envelope->sender] = envelope;
  if (std::ranges::count(waiting_, nullptr) > 0) return;
  const Status status = RunRound();
  for (CallEnvelope*& waiting : waiting_) std::exchange(waiting, nullptr)->result = status;
}

void SyncSteps::Withdraw(CallEnvelope* envelope) {
  std::ranges::replace(waiting_, envelope, static_cast<CallEnvelope*>(nullptr));
}

Status SyncSteps::Check(const CallEnvelope& envelope) const {
  const auto* call = std::get_if<StepCall>(&envelope.call);
  if (call == nullptr) return Mistake("the call is for async training");
  const int64_t step = owned_->steps + (is_half_applied_ ? 1 : 0);
  if (call->round != round_ || waiting_[envelope.sender] != nullptr ||
      (call->pushed_step && (!is_open_ || call->pushed_step != step))) {
    return Error(StatusCode::kAborted, "call ", call->round, " is out of turn at step ", step);
  }
  for (size_t t = 0; t < tables_.size(); ++t) {
    OARLOCK_TRY(tables_[t].CheckFits(*call, call->tables[t], envelope.sender));
  }
  return OkStatus();
}

TablePipeline::Parts SyncSteps::PartsOf(size_t table) {
  parts_.clear();
  for (int sender = 0; sender < std::ssize(waiting_); ++sender)
    parts_.push_back(&CallOf(sender).tables[table]);
  return parts_;
}

Status SyncSteps::RunRound() {
  const StepCall& first = CallOf(0);
  std::vector<std::span<float>> dense_sums;
  bool pulls = false;
  for (int sender = 0; sender < std::ssize(waiting_); ++sender) {
    const StepCall& call = CallOf(sender);
    if (call.pushed_step != first.pushed_step || call.dense_sums.size() != first.dense_sums.size())
      return Mistake("the trainers' calls for one round differ in what they push");
    dense_sums.push_back(call.dense_sums);
    pulls |= call.pulls;
  }
  ++round_;
  is_open_ = false;
  OARLOCK_TRY(FinishStep());
  const bool is_paired = std::exchange(is_paired_, false) && first.pushed_step && pulls;
  OARLOCK_TRY(first.pushed_step ? Push() : OkStatus());
  OARLOCK_TRY(is_paired ? OkStatus() : FinishStep());
  summer_.SumDense(dense_sums);
  for (size_t t = 0; t < tables_.size(); ++t) {
    OARLOCK_TRY(pulls ? tables_[t].Answer(PartsOf(t), is_paired) : OkStatus());
    tables_[t].Advance(PartsOf(t));
  }
  for (int sender = 0; sender < std::ssize(waiting_); ++sender)
    CallOf(sender).tables_full = owned_->is_full;
  is_open_ = pulls;
  has_worked_ahead_ = false;
  return OkStatus();
}

Status SyncSteps::Push() {
  for (size_t t = 0; t < tables_.size(); ++t) {
    if (!tables_[t].Sum(PartsOf(t), summer_))
      return absl::OutOfRangeError("the summed gradient of a table is not finite");
  }
  int64_t rows = 0;
  for (int sender = 0; sender < std::ssize(waiting_); ++sender) rows += CallOf(sender).rows;
  is_half_applied_ = true;
  // A lone trainer that is sure of its answer is never behind, which saves the journal's copies.
  can_rewind_ = waiting_.size() > 1 || !waiting_[0]->is_in_process;
  return owned_->Change([&]() -> Status {
    for (size_t t = 0; t < tables_.size(); ++t) {
      Table& table = *owned_->tables[t];
      if (can_rewind_) table.Mark();
      OARLOCK_TRY(
          tables_[t].ApplyWanted(owned_->UpdateFor(table.optimizer(), owned_->steps, rows)));
    }
    return OkStatus();
  });
}

Status SyncSteps::FinishStep() {
  if (!std::exchange(is_half_applied_, false)) return owned_->failure;
  return owned_->Commit(*pool_, [&]() -> Status {
    for (TablePipeline& table : tables_) {
      OARLOCK_TRY(table.ApplyRest());
    }
    return OkStatus();
  });
}

// A failure stays in the parameters, and the next call gets it.
void SyncSteps::WorkAhead() {
  if (std::exchange(has_worked_ahead_, true) || !FinishStep().ok()) return;
  if (waiting_.size() == 1 && removes_rows_) return;
  for (TablePipeline& table : tables_) table.MergeAnnounced();
  if (is_open_ && !removes_rows_ && std::ranges::all_of(tables_, &TablePipeline::has_merged_open))
    Pair();
}

// If a read fails, the round reads all rows again, and reports the failure.
void SyncSteps::Pair() {
  is_paired_ = std::ranges::all_of(tables_, [](TablePipeline& table) { return table.Pair().ok(); });
}

Status SyncSteps::ComeTo(int64_t steps, const Grants& /*grants*/) {
  OARLOCK_TRY(FinishStep());
  if (steps != owned_->steps - 1 || !can_rewind_) return OkStatus();
  can_rewind_ = is_open_ = is_paired_ = false;
  return owned_->Rewind();
}

}  // namespace oarlock
