#include "trainer/loaded_model.h"

#include <optional>

#include "base/activity.h"
#include "checkpoint/side_parts.h"
#include "engine/restore/loading.h"
#include "metrics/coverage.h"

namespace oarlock {

StatusOr<std::unique_ptr<LoadedModel>> LoadedModel::Load(const TrainerEnv& env,
                                                         const pb::Task& task,
                                                         const SideTables& known) {
  auto model = std::make_unique<LoadedModel>(LoadedModel{.term = task.term(), .task = task.load()});
  const pb::Job& job = model->job();
  model->epoch_rows = EpochRows(model->manifest());
  OARLOCK_ASSIGN(model->tablets, TabletMap::Create(model->task.tablets()));
  // The activity ends before any thread starts, as threads take on the name of their parent.
  std::optional<Activity> activity("load");
  OARLOCK_ASSIGN(model->side_tables, ReadSideParts(*env.storage, model->task.checkpoint_dir(),
                                                   model->manifest(), known));
  OARLOCK_ASSIGN(model->plan, PlanModel(*env.ops, model->manifest().model(), job.data()));
  OARLOCK_ASSIGN(DenseState dense, DenseOfTask(*env.ops, model->plan, *env.storage, model->task));
  OARLOCK_ASSIGN(model->dense_optimizer, Optimizer::Create(job.optimizer().dense()));
  activity.reset();
  OARLOCK_ASSIGN(model->replica, env.make_replica(&model->plan, std::move(dense), job.train()));
  return model;
}

bool LoadedModel::MeasuresCoverageAt(int64_t step) const {
  return step < first_epoch_end() && IsCoverageStep(step - first_step());
}

std::shared_ptr<BatchReader> LoadedModel::ReadTraining(const TrainerEnv& env,
                                                       std::vector<int> lanes,
                                                       Member& member) const {
  LaneReader::Options options{.data = job().data(),
                              .side_tables = side_tables,
                              .train = job().train(),
                              .epoch_rows = epoch_rows,
                              .lanes = std::move(lanes),
                              .filter = RowFilter::Of(manifest())};
  options.first_step = first_step();
  options.first_epoch = manifest().parent().epochs() + FirstEpoch(manifest());
  options.earlier_steps = manifest().parent().steps();
  options.also_counts_missing = [this](int64_t step) { return MeasuresCoverageAt(step); };
  return std::make_shared<BatchReader>(std::move(options), env.storage, &plan, tablets, env.pool,
                                       pb::TRAIN, &member);
}

}  // namespace oarlock
