#include "trainer/sync_loop.h"

#include "data/order/lanes.h"
#include "engine/step/clipping.h"
#include "engine/step/ordered_collective.h"
#include "metrics/coverage.h"
#include "trainer/gradient_checks.h"
#include "trainer/group.h"

namespace oarlock {

StatusOr<std::unique_ptr<StepLoop>> SyncLoop::Start(const TrainerEnv* env, const LoadedModel* model,
                                                    StepRecorder* recorder, TableClient tables,
                                                    Member& member) {
  const pb::LoadTask& task = model->task;
  const pb::TrainConfig& train = model->job().train();
  const int copies = train.exact() ? task.trainers() : 1;
  const size_t floats = DenseSumFloats(model->plan) * copies;
  OARLOCK_ASSIGN(std::unique_ptr<Collective> collective,
                 env->connect_group(MakeGroup(model->term, task, floats, &member, env->clock)));
  if (copies > 1) {
    collective = SumInOrder(std::move(collective), task.rank(), copies,
                            TreeOrder({task.lane_counts().begin(), task.lane_counts().end()}));
  }
  const int64_t step = model->manifest().progress().step();
  InputReader read = TellingOfBadRows(
      ReadInTurn(model->ReadTraining(*env, {task.lanes().begin(), task.lanes().end()}, member),
                 step),
      &member, model->term.view(), model->first_epoch_end());
  const int64_t steps_left = EndStep(train, model->manifest(), model->epoch_rows) - step;
  return std::make_unique<SyncLoop>(model, recorder, std::move(tables), std::move(collective),
                                    env->make_source(std::move(read), steps_left));
}

SyncLoop::SyncLoop(const LoadedModel* model, StepRecorder* recorder, TableClient tables,
                   std::unique_ptr<Collective> collective, std::unique_ptr<InputSource> source)
    : model_(model),
      replica_(model->replica.get()),
      recorder_(recorder),
      schedule_(model->manifest()),
      tables_(std::move(tables)),
      collective_(std::move(collective)),
      source_(std::move(source)) {}

Status SyncLoop::Train(const pb::Task& task, Member& member) {
  pb::Report& report = recorder_->report();
  for (bool first = true; report.progress().step() < task.train().until_step(); first = false) {
    // A pserver in this process needs the threads for the pull, and they are free after it.
    source_->HoldBack(replica_->runners->leaves_pool_idle());
    OARLOCK_ASSIGN(const StepInput* input, recorder_->BeginStep(*source_, member));
    const bool wants_coverage = recorder_->WantsCoverage(*input);
    HasRows has_rows;
    const auto made = Step(*input, member.PauseRequested(), wants_coverage ? &has_rows : nullptr);
    OARLOCK_TRY(ExplainNonFinite(made.status(), *model_, *input));
    const std::optional<StepTotals>& totals = *made;
    if (totals) {
      recorder_->EndStep(input->batch, *totals, first);
      if (wants_coverage) {
        FadeIn(recorder_->CoverageOf(*input, has_rows),
               *report.mutable_progress()->mutable_coverage());
      }
      Advance(*totals, member);
    } else {
      report.set_tables_full(true);
    }
    member.Publish(report);
    if (!totals || totals->pause) break;
  }
  return OkStatus();
}

StatusOr<std::optional<StepTotals>> SyncLoop::Step(const StepInput& input, bool want_pause,
                                                   HasRows* has_rows) {
  const int64_t step = recorder_->report().progress().step();
  OARLOCK_ASSIGN(const TableClient::Pulled pulled, tables_->Pull(input, step, *replica_->runners));
  // The pull has committed the last step, and this one cannot commit without this trainer's push.
  OARLOCK_TRY(has_rows != nullptr ? tables_->Probe(input, *has_rows) : OkStatus());
  source_->HoldBack(false);
  recorder_->EndPhase(pb::PULL);
  if (pulled.tables_full) return std::nullopt;
  OARLOCK_TRY(SumFinite(*replica_->summer, input, collective_.get()));
  recorder_->EndPhase(pb::COMPUTE);
  OARLOCK_TRY(tables_->Push(input, step, *replica_->summer));
  recorder_->EndPhase(pb::PUSH);
  OARLOCK_ASSIGN(const StepTotals totals, replica_->summer->AllReduce(*collective_, want_pause));
  recorder_->EndPhase(pb::ALL_REDUCE);
  OARLOCK_TRY(CheckFinite(totals));
  OARLOCK_TRY(totals.rows > 0 ? UpdateDense(step, totals.rows) : OkStatus());
  recorder_->EndPhase(pb::COMPUTE);
  return totals;
}

Status SyncLoop::UpdateDense(int64_t step, int64_t rows) {
  Update update = model_->dense_optimizer.ForStep(schedule_.OptimizerStep(step), rows,
                                                  schedule_.FactorAt(step));
  const std::span<const Summand> reduced = replica_->summer->reduced();
  if (update.clip_norm > 0) {
    OARLOCK_ASSIGN(const std::span<const float> sums, ReadOnHost(reduced));
    update.settings.gradient_scale *= ClipFactor(model_->plan, update, sums);
  }
  return replica_->dense->Apply(update, reduced);
}

void SyncLoop::Advance(const StepTotals& totals, Member& member) {
  const pb::TrainConfig& train = model_->job().train();
  pb::Progress& progress = *recorder_->report().mutable_progress();
  AdvancePosition(train, model_->epoch_rows, progress);
  const auto loss = AddToWindow(train, totals.rows, totals.loss_sum, progress);
  if (!loss) return;
  pb::Notes notes;
  pb::Notes::Point& point = *notes.add_points();
  *point.mutable_term() = model_->term;
  point.set_step(progress.step());
  point.set_loss(*loss);
  member.Note(notes);
}

Status SyncLoop::Lookup(const StepInput& input, HasRows& has_rows) {
  return tables_->Lookup(input, *replica_->runners, has_rows);
}

void SyncLoop::Disconnect() {
  collective_.reset();
  tables_.reset();
}

}  // namespace oarlock
