#include "pserver/async_steps.h"

namespace oarlock {
namespace {

Status OutOfTurn(int64_t attempt) {
  return Error(StatusCode::kAborted, "attempt ", attempt, " is out of turn");
}

}  // namespace

void AsyncSteps::Submit(CallEnvelope* envelope) {
  Attempt& attempt = attempts_[envelope->sender];
  if (auto* pull = std::get_if<PullCall>(&envelope->call)) {
    envelope->result = Pull(*pull, attempt);
  } else if (const auto* push = std::get_if<PushCall>(&envelope->call)) {
    envelope->result = Push(*push, attempt);
  } else {
    envelope->result = Mistake("the call is for sync training");
  }
}

Status AsyncSteps::Pull(PullCall& pull, Attempt& attempt) {
  if (pull.attempt < attempt.number) return OutOfTurn(pull.attempt);
  if (pull.attempt > attempt.number) {
    OARLOCK_TRY(pull.granted_step ? Commit(attempt, pull.attempt - 1, *pull.granted_step)
                                  : OkStatus());
    attempt.number = pull.attempt;
    attempt.staged = attempt.committed = false;
    attempt.keys.resize(pull.tables.size());
    for (size_t t = 0; t < attempt.keys.size(); ++t)
      attempt.keys[t].Assign(pull.tables[t].keys, pull.tables[t].features);
  }
  return owned_->Answer(pull, *pool_);
}

Status AsyncSteps::Push(const PushCall& push, Attempt& attempt) {
  if (push.attempt != attempt.number || attempt.number < 0) return OutOfTurn(push.attempt);
  if (attempt.staged) return OkStatus();
  attempt.gradients.resize(push.tables.size());
  for (size_t t = 0; t < push.tables.size(); ++t) {
    if (push.tables[t].gradients.size() != attempt.keys[t].size() * push.tables[t].width)
      return Mistake("the push does not fit the pull");
    attempt.gradients[t].assign(push.tables[t].gradients.begin(), push.tables[t].gradients.end());
  }
  attempt.dense_gradients.assign(push.dense_gradients.begin(), push.dense_gradients.end());
  attempt.rows = push.rows;
  attempt.staged = true;
  return OkStatus();
}

Status AsyncSteps::ComeTo(int64_t /*steps*/, const Grants& grants) {
  for (const pb::Grant& grant : grants) {
    if (grant.sender() < 0 || grant.sender() >= std::ssize(attempts_)) continue;
    OARLOCK_TRY(Commit(attempts_[grant.sender()], grant.attempt(), grant.step()));
  }
  return OkStatus();
}

Status AsyncSteps::Commit(Attempt& attempt, int64_t number, int64_t step) {
  if (attempt.number != number || !attempt.staged || attempt.committed) return OkStatus();
  OARLOCK_TRY(owned_->Commit(*pool_, [&] { return Apply(attempt, step); }));
  attempt.committed = true;
  return OkStatus();
}

Status AsyncSteps::Apply(Attempt& attempt, int64_t step) {
  for (size_t t = 0; t < attempt.keys.size(); ++t) {
    Table& table = *owned_->tables[t];
    auto& [keys, features, rows] = attempt.keys[t];
    // Other trainers may have made some of the rows since the pull.
    OARLOCK_TRY(table.FindRows(keys, rows, *pool_));
    OARLOCK_TRY(table.ApplyPart(owned_->UpdateFor(table.optimizer(), step, attempt.rows), keys,
                                features, rows, attempt.gradients[t], *pool_));
  }
  DenseShare& dense = *owned_->dense;
  Update update = owned_->UpdateFor(dense.optimizer, step, attempt.rows);
  if (update.clip_norm > 0) update.settings.gradient_scale = 1;  // The trainer sent a clipped mean.
  pool_->Run(attempt.rows > 0 ? static_cast<int>(dense.parameters.size()) : 0, [&](int i, int) {
    const DenseState::Matrix& matrix = dense.state.matrices[dense.parameters.begin + i];
    dense.state.Apply(update, matrix, matrix.all_rows(),
                      &attempt.dense_gradients[matrix.weights_offset - dense.floats.begin]);
  });
  return OkStatus();
}

}  // namespace oarlock
