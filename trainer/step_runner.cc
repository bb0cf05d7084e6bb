#include "trainer/step_runner.h"

#include <cmath>

namespace oarlock {

using Kind = TableCall::Kind;

StepRunner::StepRunner(Parts parts, TableClient tables, std::unique_ptr<Collective> collective)
    : plan_(parts.plan),
      replica_(parts.replica),
      timer_(parts.timer),
      tables_(std::move(tables)),
      collective_(std::move(collective)),
      optimizer_(parts.optimizer),
      schedule_(std::move(parts.schedule)) {}

StepRunner::StepRunner(Parts parts, TableClient tables)
    : StepRunner(std::move(parts), std::move(tables), nullptr) {
  dense_weights_.resize(plan_->dense_floats());
  dense_gradients_.resize(plan_->dense_floats());
  tables_.CarryDense(*plan_, dense_weights_.data(), dense_gradients_.data());
  collective_ = std::make_unique<CallbackCollective>([this](std::span<float> values) {
    std::copy_n(values.begin(), dense_gradients_.size(), dense_gradients_.begin());
    return OkStatus();
  });
}

Status StepRunner::Pull(Kind kind, const StepInput& input, int64_t step) {
  OARLOCK_TRY(replica_->Prepare(input));
  OARLOCK_TRY(tables_.Exchange(kind, input, *replica_, step, std::exchange(granted_step_, {})));
  return dense_weights_.empty() ? OkStatus() : replica_->SetWeights(dense_weights_);
}

Status StepRunner::Compute(const StepInput& input) {
  OARLOCK_ASSIGN(const bool finite,
                 replica_->Backward(input, {0, input.batch.rows()}, collective_.get()));
  return finite ? OkStatus() : absl::OutOfRangeError("the loss or a gradient is not finite");
}

std::vector<Range> StepRunner::GradientRanges() const {
  std::vector<Range> ranges;
  for (size_t i = 0; i < plan_->placement.dense.size(); ++i) {
    if (!plan_->placement.dense[i].momentum) ranges.push_back(plan_->FloatsOf({i, i + 1}));
  }
  return ranges;
}

float StepRunner::ClipFactor(const Update& update, std::span<const float> sums) const {
  double squares = 0;
  for (const Range range : GradientRanges())
    squares += SumOfSquares(sums.subspan(range.begin, range.size()));
  return update.ClipFactor(squares);
}

Status StepRunner::ApplyDense(int64_t step, int64_t rows) {
  Update update = optimizer_.ForStep(schedule_.OptimizerStep(step), rows, schedule_.FactorAt(step));
  if (update.clip_norm > 0) {
    OARLOCK_ASSIGN(const std::span<const float> sums, replica_->DenseSums());
    update.settings.gradient_scale *= ClipFactor(update, sums);
  }
  return replica_->Apply(update);
}

StatusOr<StepTotals> StepRunner::Train(const StepInput& input, int64_t step, bool want_pause,
                                       HasRows* has_rows) {
  OARLOCK_TRY(Pull(Kind::kPull, input, step));
  // The pull has committed the last step, and this one cannot commit without this trainer's push.
  if (has_rows != nullptr) {
    OARLOCK_ASSIGN(*has_rows, tables_.FindRows(input));
  }
  timer_->End(pb::PULL);
  if (tables_full()) return StepTotals();
  OARLOCK_TRY(Compute(input));
  timer_->End(pb::COMPUTE);
  OARLOCK_TRY(tables_.Exchange(Kind::kPush, input, *replica_, step));
  timer_->End(pb::PUSH);
  OARLOCK_ASSIGN(const StepTotals totals, replica_->Reduce(*collective_, want_pause));
  timer_->End(pb::ALL_REDUCE);
  if (!totals.finite) return absl::OutOfRangeError("the summed loss or gradient is not finite");
  OARLOCK_TRY(totals.rows > 0 ? ApplyDense(step, totals.rows) : OkStatus());
  timer_->End(pb::COMPUTE);
  return totals;
}

StatusOr<StepRunner::Attempt> StepRunner::Try(const StepInput& input, HasRows* has_rows) {
  Attempt attempt{attempts_++};
  OARLOCK_TRY(Pull(Kind::kPull, input, attempt.number));
  if (has_rows != nullptr) {
    OARLOCK_ASSIGN(*has_rows, tables_.FindRows(input));
  }
  timer_->End(pb::PULL);
  attempt.pulled_steps = tables_.applied_steps();
  OARLOCK_TRY(Compute(input));
  OARLOCK_ASSIGN(attempt.totals, replica_->Reduce(*collective_, false));
  if (!attempt.totals.finite)
    return absl::OutOfRangeError("the summed loss or gradient is not finite");
  // No pserver sees all the dense gradients, so their mean is taken and clipped here.
  if (const Update update = optimizer_.ForStep(0, attempt.totals.rows);
      update.clip_norm > 0 && attempt.totals.rows > 0) {
    const float factor = update.settings.gradient_scale * ClipFactor(update, dense_gradients_);
    for (const Range range : GradientRanges()) {
      for (size_t i = range.begin; i < range.end; ++i) dense_gradients_[i] *= factor;
    }
  }
  timer_->End(pb::COMPUTE);
  OARLOCK_TRY(tables_.Exchange(Kind::kPush, input, *replica_, attempt.number));
  return attempt;
}

Status StepRunner::PassOnGrant() {
  if (!granted_step_) return OkStatus();
  return tables_.Exchange(Kind::kPull, tables_.NoKeys(), *replica_, attempts_++,
                          std::exchange(granted_step_, {}));
}

Status StepRunner::Predict(const StepInput& input, std::vector<float>& predictions) {
  OARLOCK_TRY(Pull(Kind::kLookup, input, 0));
  predictions.resize(input.batch.rows() * plan_->outputs);
  return replica_->Predict(input, {0, input.batch.rows()}, predictions);
}

Status StepRunner::Probe(const StepInput& input, std::vector<float>& predictions,
                         NewKeys& new_keys) {
  OARLOCK_TRY(Pull(Kind::kProbe, input, 0));
  new_keys.assign(input.tables.size(), {});
  for (size_t t = 0; t < input.tables.size(); ++t) {
    const size_t width = plan_->placement.tables[t].width;
    for (std::span<float> rest = replica_->rows(t); !rest.empty(); rest = rest.subspan(width)) {
      new_keys[t].push_back(std::isnan(rest[0]));
      if (new_keys[t].back()) std::ranges::fill(rest.first(width), 0.0F);
    }
  }
  predictions.resize(input.batch.rows() * plan_->outputs);
  return replica_->Predict(input, {0, input.batch.rows()}, predictions);
}

StatusOr<std::vector<RowOrigin>> StepRunner::FindNonFiniteRows(const StepInput& input,
                                                               size_t most) {
  std::vector<RowOrigin> found;
  std::vector<Range> suspects = {{0, input.batch.rows()}};
  while (!suspects.empty() && found.size() < most) {
    const Range range = suspects.back();
    suspects.pop_back();
    OARLOCK_ASSIGN(const bool finite, replica_->Backward(input, range, nullptr));
    if (finite || range.size() == 0) continue;
    if (range.size() == 1) {
      found.push_back(input.batch.origins[range.begin]);
    } else {
      const size_t middle = range.begin + range.size() / 2;
      suspects.insert(suspects.end(), {{middle, range.end}, {range.begin, middle}});
    }
  }
  return found;
}

}  // namespace oarlock
