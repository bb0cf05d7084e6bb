#include "master/latest_rows.h"

#include <algorithm>
#include <memory>

#include "base/log.h"
#include "master/verdicts.h"

namespace oarlock {
namespace {

pb::Manifest StartOfStage(const JobRun& run, const pb::EvaluationResult& result) {
  pb::Manifest manifest = run.state.baseline();
  *manifest.mutable_verdicts() = run.state.live().verdicts();
  const pb::Manifest served = Served(manifest);
  // The count of steps runs on, so that checkpoints and curves stay in order.
  *manifest.mutable_parts() = served.parts();
  pb::Progress& progress = *manifest.mutable_progress();
  pb::LatestRows& stage = *manifest.mutable_latest_rows();
  *stage.mutable_result() = result;
  stage.set_evaluated_step(served.progress().step());
  stage.set_stopped_early(progress.step() < run.data.EndStep());
  stage.set_first_step(progress.step());
  stage.set_first_epoch(EpochsBegun(progress));
  stage.set_end_step(progress.step() + LatestEpochSteps(manifest) * EpochsBegun(served.progress()));
  progress.set_epoch(stage.first_epoch());
  progress.set_epoch_row(0);
  pb::Verdicts& verdicts = *manifest.mutable_verdicts();
  ForgetScores(verdicts);
  verdicts.clear_best();
  // Async training that stopped early has left gaps, which are not to be filled any more.
  if (!manifest.trained().empty()) {
    manifest.clear_trained();
    manifest.add_trained()->set_end(progress.step());
  }
  return manifest;
}

Status Commit(MasterFolder& folder, const pb::Manifest& manifest, const Archive& archive) {
  CheckpointStore& store = folder.store();
  OARLOCK_ASSIGN(const std::vector<std::string> manifests, store.Manifests());
  if (manifests.empty()) return FolderIsLost(store.dir());
  OARLOCK_TRY(folder.CheckOwned());
  // Nothing will evaluate this step again.
  folder.metrics().Sync().IgnoreError();
  OARLOCK_TRY(folder.storage().Remove(store.TagPath(kEvaluatedTag)));
  OARLOCK_TRY(store.Tag(manifests.back(), kEvaluatedTag));
  return folder.Amend(manifest, archive);
}

}  // namespace

bool HasLatestRowsToTrain(const JobRun& run) {
  const pb::TrainConfig& train = run.state.job().train();
  return LatestEpochSteps(run.state.live()) > 0 &&
         (!train.has_max_steps() || run.state.step() < train.max_steps());
}

void BeginLatestRows(JobRun& run, const pb::EvaluationResult& result) {
  const auto manifest = std::make_shared<const pb::Manifest>(StartOfStage(run, result));
  run.chores.Await(
      [manifest, archive = run.state.archive()](MasterFolder& folder) {
        return Commit(folder, *manifest, archive);
      },
      [&run, manifest](const Status& status) {
        OARLOCK_TRY(status);
        run.state.OnCommitted(*manifest);
        run.state.RollBack();
        run.data.SetDealer(pb::TRAIN, run.data.dealer(pb::TRAIN)->files());
        LogInfo("training the ", Count(run.data.dealer(pb::TRAIN)->rows(), "row"), " held out");
        run.recovery.LoseTables();
        run.Regroup();
        return OkStatus();
      });
}

}  // namespace oarlock
