#include "pserver/sync_steps.h"

#include <algorithm>
#include <atomic>

#include "base/simd.h"
#include "data/features/keys.h"
#include "proto/features.h"

namespace oarlock {

SyncSteps::SyncSteps(OwnedParameters* owned, ThreadPool* pool, const pb::LoadTask& task)
    : owned_(owned),
      pool_(pool),
      senders_(task.trainers()),
      exact_(task.manifest().job().train().exact()),
      order_(exact_ ? TreeOrder({task.lane_counts().begin(), task.lane_counts().end()})
                    : RankOrder(senders_)),
      tables_(owned->tables.size(),
              {std::vector<Keys>(senders_), std::vector<GradientSum>(senders_)}) {
  for (const pb::SparseColumn& column : task.manifest().job().data().sparse()) {
    features_.emplace(FeatureId(KeySpaceOf(column)), features_.size());
  }
}

SyncSteps::~SyncSteps() {
  for (CallEnvelope* waiting : waiting_)
    waiting->result = absl::AbortedError("the job's members have changed");
}

Status SyncSteps::CommitStaged(int64_t steps, const Grants& /*grants*/) {
  return stage_ == Stage::kStaged && steps == owned_->steps + 1 ? Commit() : OkStatus();
}

void SyncSteps::Submit(CallEnvelope* envelope) {
  envelope->result = AnswerAlone(*envelope);
  if (envelope->result) return;
  waiting_.push_back(envelope);
  if (std::ssize(waiting_) < senders_) return;
  Round round(senders_);
  for (CallEnvelope* waiting : waiting_) round[waiting->sender] = waiting;
  if (std::ranges::count(round, nullptr) > 0) return;

  // Only pushes wait while a step is open, and only pulls at any other time.
  const Status status = stage_ == Stage::kPulled ? StagePushes(round) : AnswerPulls(round);
  for (CallEnvelope* waiting : std::exchange(waiting_, {})) {
    const bool is_repeat = round[waiting->sender] != waiting;
    waiting->result = is_repeat && status.ok() ? AnswerAlone(*waiting) : status;
  }
}

std::optional<Status> SyncSteps::AnswerAlone(CallEnvelope& envelope) {
  if (auto* pull = std::get_if<PullCall>(&envelope.call)) return AnswerAlone(*pull);
  return AnswerAlone(std::get<PushCall>(envelope.call), envelope.sender);
}

std::optional<Status> SyncSteps::AnswerAlone(PullCall& pull) {
  const int64_t step = owned_->steps;
  if (pull.step == step && stage_ != Stage::kCommitted) return owned_->Answer(pull, *pool_);
  if (pull.step == step || (pull.step == step + 1 && stage_ == Stage::kStaged)) return std::nullopt;
  return OutOfTurn(pull.step);
}

std::optional<Status> SyncSteps::AnswerAlone(const PushCall& push, int sender) const {
  const int64_t step = owned_->steps;
  if (push.step < step || (push.step == step && stage_ == Stage::kStaged)) return OkStatus();
  if (push.step > step || stage_ != Stage::kPulled) return OutOfTurn(push.step);
  for (size_t t = 0; t < tables_.size(); ++t) {
    OARLOCK_TRY(CheckPushFits(push.tables[t], tables_[t].pulled[sender]));
  }
  return std::nullopt;
}

Status SyncSteps::OutOfTurn(int64_t step) const {
  return Error(StatusCode::kAborted, "a call for step ", step, " is out of turn at step ",
               owned_->steps);
}

Status SyncSteps::AnswerPulls(const Round& pulls) {
  OARLOCK_TRY(stage_ == Stage::kStaged ? Commit() : OkStatus());
  for (size_t t = 0; t < tables_.size(); ++t) {
    for (const CallEnvelope* pull : pulls) {
      const PullCall::Table& asked = std::get<PullCall>(pull->call).tables[t];
      Keys& pulled = tables_[t].pulled[pull->sender];
      pulled.Assign(asked, *pool_);
      OARLOCK_TRY(owned_->tables[t]->ReadRows(asked.keys, Table::Missing::kFirstWeights,
                                              asked.weights, pulled.rows, *pool_));
    }
  }
  for (CallEnvelope* pull : pulls) std::get<PullCall>(pull->call).tables_full = owned_->is_full;
  stage_ = Stage::kPulled;
  return OkStatus();
}

Status SyncSteps::StagePushes(const Round& pushes) {
  for (size_t t = 0; t < tables_.size(); ++t) {
    // Each sender has checked its own gradients, but their sum may overflow.
    if (!Sum(t, pushes))
      return absl::OutOfRangeError("the summed gradient of a table is not finite");
  }
  staged_rows_ = 0;
  for (const CallEnvelope* push : pushes) staged_rows_ += std::get<PushCall>(push->call).rows;
  stage_ = Stage::kStaged;
  return OkStatus();
}

bool SyncSteps::Sum(size_t table, const Round& pushes) {
  std::vector<Keys>& pulled = tables_[table].pulled;
  std::vector<GradientSum>& sums = tables_[table].sums;
  const auto pushed = [&](int sender) {
    return std::get<PushCall>(pushes[sender]->call).tables[table].gradients;
  };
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
    sums[sender].Start(pulled[sender], pushed(sender), owned_->tables[table]->width(),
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
  const auto apply = [&]() -> Status {
    for (size_t t = 0; t < tables_.size(); ++t) {
      Table& table = *owned_->tables[t];
      GradientSum& sum = tables_[t].sums[0];
      const Keys& keys = sum.keys();
      const Update update = owned_->UpdateFor(table.optimizer(), owned_->steps, staged_rows_);
      OARLOCK_TRY(
          table.Apply(update, keys.keys, keys.features, keys.rows, sum.gradients(), *pool_));
    }
    return OkStatus();
  };
  OARLOCK_TRY(owned_->Commit(apply));
  stage_ = Stage::kCommitted;
  return OkStatus();
}

}  // namespace oarlock
