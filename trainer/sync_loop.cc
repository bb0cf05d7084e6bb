#include "trainer/sync_loop.h"

#include "base/log.h"
#include "data/order/lanes.h"
#include "engine/step/clipping.h"
#include "engine/step/ordered_collective.h"
#include "metrics/coverage.h"
#include "trainer/gradient_checks.h"
#include "trainer/group.h"

namespace oarlock {

namespace {

// Null if the trainers need no links to each other.
StatusOr<std::unique_ptr<Collective>> MeetTrainers(const TrainerEnv& env, const LoadedModel& model,
                                                   Member& member) {
  const pb::LoadTask& task = model.task;
  if (task.gpus() < 2 && task.trainers() > 1) {
    const bool by_pservers = env.pservers_sum_dense(DenseSumFloats(model.plan), task.trainers());
    const char* way = by_pservers ? "all-reduce: by the pservers" : "all-reduce: Gloo";
    if (model.replica->devices[0]->kind() == CpuDevice::kKind) {
      LogInfo(way);
    } else {
      LogWarning(way,
                 ", through host memory, as NCCL needs GPUs of their own for all trainers, "
                 "and neither train.exact nor batch norm");
    }
    if (by_pservers) return nullptr;
  }
  OARLOCK_ASSIGN(std::unique_ptr<Collective> collective,
                 env.connect_group(MakeGroup(model.term, task, &member, env.clock)));
  if (task.trainers() == 1 || !model.job().train().exact()) return collective;
  return SumInOrder(std::move(collective), task.rank(), task.trainers(),
                    TreeOrder({task.lane_counts().begin(), task.lane_counts().end()}));
}

}  // namespace

StatusOr<std::unique_ptr<StepLoop>> SyncLoop::Start(const TrainerEnv* env, const LoadedModel* model,
                                                    StepRecorder* recorder, TableClient tables,
                                                    Member& member) {
  const pb::LoadTask& task = model->task;
  const pb::TrainConfig& train = model->job().train();
  OARLOCK_ASSIGN(std::unique_ptr<Collective> collective, MeetTrainers(*env, *model, member));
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
  const int64_t end = task.train().until_step();
  for (bool first = true; report.progress().step() < end; first = false) {
    source_->HoldBack(true);
    OARLOCK_ASSIGN(const StepInput* input, recorder_->BeginStep(*source_, member));
    OARLOCK_TRY(first ? Open(*input, end) : OkStatus());
    std::optional<pb::Coverage> coverage;
    if (recorder_->WantsCoverage(*input)) coverage = recorder_->CoverageOf(*input, has_rows_);
    OARLOCK_ASSIGN(const std::optional<StepTotals> totals,
                   Step(*input, end, member.PauseRequested()));
    if (totals) {
      recorder_->EndStep(input->batch, *totals, first);
      if (coverage) FadeIn(*coverage, *report.mutable_progress()->mutable_coverage());
      Advance(*totals, member);
    } else {
      report.set_tables_full(true);
    }
    member.Publish(report);
    if (!totals || totals->pause) break;
  }
  return OkStatus();
}

// An input that cannot be read counts as none. The steps before it are made, and its own fails.
const StepInput* SyncLoop::After(const StepInput& input, int count, int64_t end) {
  return input.step + count < end ? source_->Peek(count) : nullptr;
}

Status SyncLoop::Call(TableClient::Turn turn) {
  if (turn.pulled != nullptr && recorder_->WantsCoverage(*turn.pulled)) turn.has_rows = &has_rows_;
  OARLOCK_TRY(tables_->Send(turn, *replica_));
  // Reading fills the wait for the answer. But where the step leaves the threads idle, reading has
  // the rest of the step, and a pserver in this process needs them now.
  source_->HoldBack(replica_->runners->leaves_pool_idle());
  recorder_->EndPhase(pb::PUSH);
  OARLOCK_ASSIGN(tables_full_, tables_->Receive());
  source_->HoldBack(false);
  recorder_->EndPhase(pb::PULL);
  return OkStatus();
}

Status SyncLoop::Open(const StepInput& input, int64_t end) {
  OARLOCK_TRY(Call({.announced = &input}));
  const StepInput* next = After(input, 1, end);
  recorder_->EndPhase(pb::READING);
  return Call({.pulled = &input, .announced = next});
}

StatusOr<std::optional<StepTotals>> SyncLoop::Step(const StepInput& input, int64_t end,
                                                   bool want_pause) {
  if (tables_full_) return std::nullopt;
  if (replica_->runners->leaves_pool_idle()) source_->HoldBack(false);
  OARLOCK_TRY(replica_->runners->Prepare(input));
  OARLOCK_TRY(
      ExplainNonFinite(SumFinite(*replica_->summer, input, collective_.get()), *model_, input));
  recorder_->EndPhase(pb::COMPUTE);
  const TableClient::Turn turn{
      .pushed = &input, .pulled = After(input, 1, end), .announced = After(input, 2, end)};
  recorder_->EndPhase(pb::READING);
  const StatusOr<StepTotals> totals = Exchange(turn, want_pause);
  OARLOCK_TRY(
      ExplainOverflow(totals.ok() ? CheckFinite(*totals) : totals.status(), *model_, input));
  OARLOCK_TRY(totals->rows > 0 ? UpdateDense(input.step, totals->rows) : OkStatus());
  recorder_->EndPhase(pb::COMPUTE);
  return *totals;
}

StatusOr<StepTotals> SyncLoop::Exchange(const TableClient::Turn& turn, bool want_pause) {
  const auto call_with = [&](std::span<float> dense_sums) -> Status {
    TableClient::Turn whole = turn;
    whole.dense_sums = dense_sums;
    return Call(whole);
  };
  CallbackCollective by_pservers(call_with);
  // The pservers answer only when all trainers have called, so none waits long in the all-reduce.
  OARLOCK_TRY(collective_ != nullptr ? call_with({}) : OkStatus());
  Collective& collective = collective_ != nullptr ? *collective_ : by_pservers;
  OARLOCK_ASSIGN(const StepTotals totals, replica_->summer->AllReduce(collective, want_pause));
  recorder_->EndPhase(pb::ALL_REDUCE);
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
