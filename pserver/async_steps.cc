#include "pserver/async_steps.h"

#include "base/activity.h"

namespace oarlock {

void AsyncSteps::Submit(TableCall* call) {
  Attempt& attempt = attempts_[call->sender];
  const bool is_pull = call->kind == TableCall::Kind::kPull;
  if (call->step < attempt.number || (!is_pull && call->step != attempt.number)) {
    call->result = Error(StatusCode::kAborted, "attempt ", call->step, " is out of turn");
  } else {
    call->result = is_pull ? Pull(*call, attempt) : Push(*call, attempt);
  }
}

Status AsyncSteps::Pull(TableCall& call, Attempt& attempt) {
  if (call.step > attempt.number) {
    OARLOCK_TRY(call.granted_step ? Apply(attempt, call.step - 1, *call.granted_step) : OkStatus());
    attempt.number = call.step;
    attempt.pushed = attempt.applied = false;
    attempt.keys.resize(shard_->tables.size());
    for (size_t t = 0; t < attempt.keys.size(); ++t) attempt.keys[t].Assign(call.tables[t]);
  }
  shard_->Read(call, Table::Missing::kFirstWeights, *pool_);
  call.applied_steps = shard_->steps;
  return OkStatus();
}

Status AsyncSteps::Push(const TableCall& call, Attempt& attempt) const {
  if (attempt.pushed) return OkStatus();
  for (size_t t = 0; t < shard_->tables.size(); ++t) {
    OARLOCK_TRY(CheckPushFits(call.tables[t], attempt.keys[t]));
  }
  attempt.gradients.resize(call.tables.size());
  for (size_t t = 0; t < call.tables.size(); ++t) {
    attempt.gradients[t].assign(call.tables[t].values.begin(), call.tables[t].values.end());
  }
  attempt.rows = call.rows;
  attempt.pushed = true;
  return OkStatus();
}

Status AsyncSteps::Settle(int64_t /*steps*/, const Grants& grants) {
  for (const pb::Grant& grant : grants) {
    if (grant.sender() < 0 || grant.sender() >= std::ssize(attempts_)) continue;
    OARLOCK_TRY(Apply(attempts_[grant.sender()], grant.attempt(), grant.step()));
  }
  return OkStatus();
}

Status AsyncSteps::Apply(Attempt& attempt, int64_t number, int64_t step) {
  if (attempt.number != number || !attempt.pushed || attempt.applied) return OkStatus();
  const Activity activity("commit");
  const double lr_factor = shard_->schedule.FactorAt(step);
  const int64_t age = shard_->schedule.OptimizerStep(step);
  shard_->broken = true;
  for (size_t t = 0; t < attempt.keys.size(); ++t) {
    auto& [keys, features, rows] = attempt.keys[t];
    // Other trainers may have made some of the rows since the pull.
    scratch_.resize(attempt.gradients[t].size());
    shard_->tables[t]->Read(keys, Table::Missing::kZeros, scratch_, rows, *pool_);
    OARLOCK_TRY(shard_->tables[t]->Apply(
        shard_->tables[t]->optimizer().ForStep(age, attempt.rows, lr_factor), keys, features, rows,
        attempt.gradients[t], *pool_));
  }
  DenseShard& dense = *shard_->dense;
  Update update = dense.optimizer.ForStep(age, attempt.rows, lr_factor);
  if (update.clip_norm > 0) update.settings.gradient_scale = 1;  // The trainer sent a clipped mean.
  pool_->Run(attempt.rows > 0 ? static_cast<int>(dense.parameters.size()) : 0, [&](int i, int) {
    const DenseState::Matrix& matrix = dense.state.matrices[dense.parameters.begin + i];
    matrix.Own(update).ApplyToMatrix(
        matrix.rows, matrix.width,
        &attempt.gradients.back()[matrix.weights_offset - dense.floats.begin],
        &dense.state.weights[matrix.weights_offset],
        dense.state.state.data() + matrix.state_offset);
  });
  shard_->EndStep();
  attempt.applied = true;
  return OkStatus();
}

}  // namespace oarlock
