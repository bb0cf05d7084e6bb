#include "trainer/trainer.h"

#include <utility>

#include "checkpoint/part.h"
#include "data/order/lanes.h"
#include "proto/features.h"
#include "trainer/async_loop.h"
#include "trainer/evaluating.h"
#include "trainer/indexing.h"
#include "trainer/sync_loop.h"
#include "tuning/study.h"
#include "tuning/trial.h"

namespace oarlock {

Status Trainer::Run(const pb::Task& task, Member& member, pb::TaskResult& result) {
  Status status = Dispatch(task, member, result);
  result.mutable_failure()->set_damaged_part(DamagedPartOf(status));
  // Closing the links frees peers that wait on them. After any other error they stay open, so that
  // the master hears the cause before it hears of a broken link. Closing NCCL may wait for the
  // peers, so there the master's word frees them.
  if (IsTransient(status) && connected_ && model_->task.gpus() < 2) Disconnect();
  return status;
}

Status Trainer::Dispatch(const pb::Task& task, Member& member, pb::TaskResult& result) {
  if (task.has_index()) {
    OARLOCK_TRY(ReadTablesToMeasure(env_, task, side_tables_));
    return Index(env_, task, [&] { return member.CheckTask(); }, result, side_tables_);
  }
  if (task.has_study()) return Study(task.study(), member, *result.mutable_study());
  if (task.has_load()) return Load(task, member);
  if (task.has_poll()) {
    Disconnect();
    if (model_ != nullptr) *result.mutable_held() = model_->term;
    return OkStatus();
  }
  if (task.has_save() && model_ != nullptr) return Save(task, member, result);
  if (!connected_) return absl::AbortedError("the trainer is in no step");
  if (task.has_evaluate()) return Evaluate(env_, *model_, *loop_, task, member, result);
  if (!task.has_train()) return absl::UnimplementedError("this trainer does not know the task");
  StartIndexingAhead(env_, task);
  return loop_->Train(task, member);
}

Status Trainer::Study(const pb::StudyTask& task, Member& member, pb::StudyResult& result) {
  const auto& paths = task.side_tables();
  OARLOCK_ASSIGN(side_tables_, SideTables::Read(*env_.storage, task.job().data(),
                                                {paths.begin(), paths.end()}, side_tables_));
  const StudyEnv env{env_.ops, env_.storage, env_.pool, side_tables_,
                     [&] { return member.CheckTask(); }};
  OARLOCK_ASSIGN(result, task.is_trial() ? RunTrial(env, task) : StudyRows(env, task));
  return OkStatus();
}

Status Trainer::Load(const pb::Task& task, Member& member) {
  connected_ = false;
  loop_.reset();
  recorder_.reset();
  model_.reset();
  pb::Report report;
  *report.mutable_progress() = task.load().manifest().progress();
  member.Publish(report);

  OARLOCK_ASSIGN(model_, LoadedModel::Load(env_, task, side_tables_));
  side_tables_ = model_->side_tables;
  StepRecorder* recorder = &recorder_.emplace(model_.get(), env_.clock, &timer_);
  TableClient tables(&model_->plan,
                     env_.connect_tables(model_->task, [&member] { return member.CheckTask(); }),
                     {.term = {task.term().generation(), task.term().view()},
                      .rank = task.load().rank(),
                      .pservers = model_->tablets.pservers(),
                      .bf16 = model_->job().tables().wire() == pb::WIRE_BF16},
                     env_.pool);
  if (IsAsync(model_->job())) {
    loop_ = std::make_unique<AsyncLoop>(&env_, model_.get(), recorder, std::move(tables));
  } else {
    OARLOCK_ASSIGN(loop_,
                   SyncLoop::Start(&env_, model_.get(), recorder, std::move(tables), member));
  }
  connected_ = true;
  return OkStatus();
}

Status Trainer::Save(const pb::Task& task, Member& member, pb::TaskResult& result) {
  OARLOCK_ASSIGN(const DenseState* live, model_->replica->dense->Read());
  const auto write = [storage = env_.storage, dir = model_->task.checkpoint_dir(),
                      save = task.save(),
                      dense = std::make_shared<DenseState>(*live)]() -> StatusOr<pb::Part> {
    OARLOCK_ASSIGN(PartWriter writer, PartWriter::Create(*storage, dir, save.part(), save.layer()));
    dense->Write({0, dense->matrices.size()}, writer);
    return writer.Finish(/*sync=*/!save.for_handover());
  };
  return member.Save(task, write, result);
}

void Trainer::Disconnect() {
  if (std::exchange(connected_, false)) loop_->Disconnect();
}

}  // namespace oarlock
