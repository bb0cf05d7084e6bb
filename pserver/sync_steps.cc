#include "pserver/sync_steps.h"

#include <algorithm>
#include <atomic>

#include "base/activity.h"
#include "base/simd.h"
#include "data/features/keys.h"
#include "proto/features.h"

namespace oarlock {

using Kind = TableCall::Kind;

SyncSteps::SyncSteps(Shard* shard, ThreadPool* pool, const pb::LoadTask& task)
    : shard_(shard),
      pool_(pool),
      senders_(task.trainers()),
      exact_(task.manifest().job().train().exact()),
      order_(exact_ ? TreeOrder({task.lane_counts().begin(), task.lane_counts().end()})
                    : RankOrder(senders_)),
      tables_(shard->tables.size(),
              {std::vector<Keys>(senders_), std::vector<GradientSum>(senders_)}) {
  for (const pb::SparseColumn& column : task.manifest().job().data().sparse()) {
    features_.emplace(FeatureId(KeySpaceOf(column)), features_.size());
  }
}

SyncSteps::~SyncSteps() {
  for (TableCall* call : waiting_)
    call->result = absl::AbortedError("the job's members have changed");
}

Status SyncSteps::Settle(int64_t steps, const Grants& /*grants*/) {
  return stage_ == Stage::kStaged && steps == shard_->steps + 1 ? Commit() : OkStatus();
}

void SyncSteps::Submit(TableCall* call) {
  call->result = AnswerAlone(*call);
  if (call->result) return;
  waiting_.push_back(call);
  if (std::ssize(waiting_) < senders_) return;
  std::vector<TableCall*> round(senders_);
  for (TableCall* waiting : waiting_) round[waiting->sender] = waiting;
  if (std::ranges::count(round, nullptr) > 0) return;

  const Status status = call->kind == Kind::kPull ? Open(round) : StagePushes(round);
  for (TableCall* waiting : std::exchange(waiting_, {})) {
    const bool is_repeat = round[waiting->sender] != waiting;
    waiting->result = is_repeat && status.ok() ? AnswerAlone(*waiting) : status;
  }
}

std::optional<Status> SyncSteps::AnswerAlone(TableCall& call) {
  const int64_t step = shard_->steps;
  const bool this_step = call.step == step;
  if (call.kind == Kind::kPull) {
    if (this_step && stage_ != Stage::kCommitted) {
      shard_->Read(call, Table::Missing::kFirstWeights, *pool_);
      return OkStatus();
    }
    if (this_step || (call.step == step + 1 && stage_ == Stage::kStaged)) return std::nullopt;
  } else if (call.step < step || (this_step && stage_ == Stage::kStaged)) {
    return OkStatus();
  } else if (this_step && stage_ == Stage::kPulled) {
    for (size_t t = 0; t < tables_.size(); ++t) {
      OARLOCK_TRY(CheckPushFits(call.tables[t], tables_[t].pulled[call.sender]));
    }
    return std::nullopt;
  }
  return Error(StatusCode::kAborted, "a call for step ", call.step, " is out of turn at step ",
               step);
}

Status SyncSteps::Open(const std::vector<TableCall*>& pulls) {
  OARLOCK_TRY(stage_ == Stage::kStaged ? Commit() : OkStatus());
  for (size_t t = 0; t < tables_.size(); ++t) {
    for (const TableCall* pull : pulls) {
      const TableSlice& slice = pull->tables[t];
      Keys& pulled = tables_[t].pulled[pull->sender];
      pulled.Assign(slice);
      shard_->tables[t]->Read(slice.keys, Table::Missing::kFirstWeights, slice.values, pulled.rows,
                              *pool_);
    }
  }
  for (TableCall* pull : pulls) pull->tables_full = shard_->is_full;
  stage_ = Stage::kPulled;
  return OkStatus();
}

Status SyncSteps::StagePushes(const std::vector<TableCall*>& pushes) {
  for (size_t t = 0; t < tables_.size(); ++t) {
    // Each sender has checked its own gradients, but their sum may overflow.
    if (!Sum(t, pushes))
      return absl::OutOfRangeError("the summed gradient of a table is not finite");
  }
  staged_rows_ = 0;
  for (const TableCall* push : pushes) staged_rows_ += push->rows;
  stage_ = Stage::kStaged;
  return OkStatus();
}

bool SyncSteps::Sum(size_t table, const std::vector<TableCall*>& pushes) {
  std::vector<Keys>& pulled = tables_[table].pulled;
  std::vector<GradientSum>& sums = tables_[table].sums;
  const auto pushed = [&](int sender) { return pushes[sender]->tables[table].values; };
  // A sender has a sum of its own only if others' gradients are added to it.
  std::vector<size_t> most_keys(senders_);
  std::vector<bool> has_sum(senders_);
  has_sum[0] = true;
  for (int sender = 0; sender < senders_; ++sender) most_keys[sender] = pulled[sender].keys.size();
  for (const auto& [to, from] : order_) {
    most_keys[to] += most_keys[from];
    has_sum[to] = true;
  }
  for (int sender = 0; sender < senders_; ++sender) {
    if (!has_sum[sender]) continue;
    sums[sender].Start(pulled[sender], pushed(sender), shard_->tables[table]->width(),
                       most_keys[sender], *pool_);
  }
  if (order_.empty()) return true;
  for (const auto& [to, from] : order_) {
    sums[to].Add(has_sum[from] ? sums[from].keys() : pulled[from],
                 has_sum[from] ? sums[from].gradients() : pushed(from), features_, *pool_);
  }
  std::atomic<bool> finite = true;
  const std::span<float> total = sums[0].gradients();
  pool_->RunRanges(total.size(), kFloatsPerTask, [&](Range part) {
    float* values = total.data() + part.begin;
    if (exact_) simd::CopyPlusZero(values, values, part.size());
    if (!simd::AllFinite(values, part.size())) finite = false;
  });
  return finite;
}

Status SyncSteps::Commit() {
  const Activity activity("commit");
  shard_->broken = true;
  for (size_t t = 0; t < tables_.size(); ++t) {
    GradientSum& sum = tables_[t].sums[0];
    const auto& [keys, features, rows] = sum.keys();
    const Update update = shard_->tables[t]->optimizer().ForStep(
        shard_->schedule.OptimizerStep(shard_->steps), staged_rows_,
        shard_->schedule.FactorAt(shard_->steps));
    OARLOCK_TRY(shard_->tables[t]->Apply(update, keys, features, rows, sum.gradients(), *pool_));
  }
  shard_->EndStep();
  stage_ = Stage::kCommitted;
  return OkStatus();
}

}  // namespace oarlock
