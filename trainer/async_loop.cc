#include "trainer/async_loop.h"

#include <numeric>
#include <utility>

#include "engine/step/clipping.h"
#include "trainer/gradient_checks.h"
#include "trainer/reject_buffer.h"

namespace oarlock {

AsyncLoop::AsyncLoop(const TrainerEnv* env, const LoadedModel* model, StepRecorder* recorder,
                     TableClient tables)
    : env_(env),
      model_(model),
      replica_(model->replica.get()),
      recorder_(recorder),
      tables_(std::move(tables)),
      dense_weights_(model->plan.dense_floats()) {}

Status AsyncLoop::Train(const pb::Task& task, Member& member) {
  if (reader_ == nullptr) {
    std::vector<int> lanes(model_->job().train().lanes());
    std::iota(lanes.begin(), lanes.end(), 0);
    reader_ = model_->ReadTraining(*env_, std::move(lanes), member);
  }
  const auto source = env_->make_source(ReadLeased(reader_, &member, task.id()), INT64_MAX);
  for (bool first = true;; first = false) {
    OARLOCK_ASSIGN(const StepInput* input, recorder_->BeginStep(*source, member));
    if (input->step < 0) return PassOnGrant();
    const bool wants_coverage = recorder_->WantsCoverage(*input);
    HasRows has_rows;
    const StatusOr<Attempt> attempt = Try(*input, wants_coverage ? &has_rows : nullptr);
    OARLOCK_TRY(ExplainNonFinite(attempt.status(), *model_, *input));
    pb::CommitRequest request = RequestFor(*input, *attempt);
    request.set_task(task.id());
    if (wants_coverage) *request.mutable_coverage() = recorder_->CoverageOf(*input, has_rows);
    OARLOCK_ASSIGN(const pb::CommitReply reply, member.Call(&MasterApi::Commit, request));
    recorder_->EndPhase(pb::PUSH);
    if (reply.has_step()) granted_step_ = reply.step();
    recorder_->EndStep(input->batch, attempt->totals, first);
    recorder_->report().set_tables_full(attempt->pulled.tables_full);
    member.Publish(recorder_->report());
    if (reply.last() || attempt->pulled.tables_full) return PassOnGrant();
  }
}

StatusOr<AsyncLoop::Attempt> AsyncLoop::Try(const StepInput& input, HasRows* has_rows) {
  Attempt attempt{attempts_++};
  OARLOCK_ASSIGN(attempt.pulled, tables_->Pull(input, attempt.number, *replica_->runners, has_rows,
                                               dense_weights_, std::exchange(granted_step_, {})));
  OARLOCK_TRY(replica_->dense->SetWeights(dense_weights_));
  recorder_->EndPhase(pb::PULL);
  GradientSummer& summer = *replica_->summer;
  OARLOCK_TRY(SumFinite(summer, input, nullptr));
  OARLOCK_ASSIGN(const std::span<float> dense_sums, summer.OwnDenseSums());
  attempt.totals = StepTotals::Of(dense_sums);
  OARLOCK_TRY(CheckFinite(attempt.totals));
  ClipMean(attempt.totals.rows, dense_sums);
  recorder_->EndPhase(pb::COMPUTE);
  OARLOCK_TRY(
      tables_->Push(input, attempt.number, summer, dense_sums.first(dense_weights_.size())));
  return attempt;
}

void AsyncLoop::ClipMean(int64_t rows, std::span<float> dense_sums) const {
  const Update update = model_->dense_optimizer.ForStep(0, rows);
  if (update.clip_norm == 0 || rows == 0) return;
  const float factor =
      update.settings.gradient_scale * ClipFactor(model_->plan, update, dense_sums);
  for (const Range range : GradientRanges(model_->plan)) {
    for (float& sum : dense_sums.subspan(range.begin, range.size())) sum *= factor;
  }
}

pb::CommitRequest AsyncLoop::RequestFor(const StepInput& input, const Attempt& attempt) const {
  pb::CommitRequest request;
  request.set_batch(input.step);
  request.set_attempt(attempt.number);
  request.set_pulled_steps(attempt.pulled.applied_steps);
  request.set_rows(attempt.totals.rows);
  request.set_loss_sum(attempt.totals.loss_sum);
  if (input.step < model_->first_epoch_end())
    AddRejections(input.batch, *request.mutable_rejected());
  return request;
}

Status AsyncLoop::PassOnGrant() {
  const std::optional<int64_t> granted = std::exchange(granted_step_, {});
  return granted ? tables_->PullNoKeys(attempts_++, dense_weights_, *granted) : OkStatus();
}

Status AsyncLoop::Lookup(const StepInput& input, HasRows& has_rows) {
  OARLOCK_TRY(tables_->Lookup(input, *replica_->runners, has_rows, dense_weights_));
  return replica_->dense->SetWeights(dense_weights_);
}

}  // namespace oarlock
