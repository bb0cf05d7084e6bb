#include "master/phases/studying.h"

#include "base/log.h"
#include "checkpoint/side_parts.h"
#include "data/order/shard_sample.h"
#include "job/choices.h"
#include "job/label_rules.h"
#include "master/verdicts.h"

namespace oarlock::phase {

Status Studying::Start(JobRun& run) const {
  // A large log's first step must not wait for more than these, and a message must hold them all.
  constexpr int64_t kShardsOfLargeJob = 256;
  constexpr int64_t kShardsOfSmallJob = 131'072;
  const pb::Manifest& live = run.state.live();
  const Dealer& dealer = *run.data.dealer(pb::TRAIN);
  pb::StudyTask& task = *run.Give(*run.roster.Active(pb::TRAINER).at(0)).mutable_study();
  *task.mutable_job() = live.job();
  if (run.config.parent)
    InheritMoments(run.config.parent->manifest.job().data(), *task.mutable_job());
  task.set_epoch_rows(dealer.rows());
  task.set_is_trial(is_trial);
  const bool reads_all = dealer.rows() < kLargeJobRows &&
                         (live.job().train().tune() || live.job().data().find_features());
  for (pb::FileIndex& file : SpreadShards(dealer.files(), RowFilter::Of(live),
                                          reads_all ? kShardsOfSmallJob : kShardsOfLargeJob))
    *task.add_files() = std::move(file);
  for (std::string& path : SidePartPaths(CheckpointDir(run.config.job_dir), live))
    task.add_side_tables(std::move(path));
  return OkStatus();
}

Status Studying::Accept(JobRun& /*run*/, Seat& /*seat*/, const pb::Task& /*task*/,
                        const pb::TaskResult& result) {
  chosen = result.study();
  return OkStatus();
}

Status Studying::Finish(JobRun& run) {
  pb::Manifest manifest = run.state.baseline();
  const bool has_new_features =
      chosen.job().data().sparse_size() != manifest.job().data().sparse_size();
  *manifest.mutable_job() = std::move(*chosen.mutable_job());
  if (chosen.has_trial()) *manifest.mutable_trial() = chosen.trial();
  OARLOCK_ASSIGN(*manifest.mutable_model(), run.config.build_model(manifest.job()));
  run.TakeSettings(std::move(manifest));
  run.data.findings().is_studied = true;
  for (const std::string& text : chosen.warnings()) run.reports.Warn(text);
  // A file's layout says where each feature's column is.
  if (has_new_features) {
    run.data.DropDealer(pb::TRAIN);
    return OkStatus();
  }
  run.data.SetDealer(pb::TRAIN, run.data.dealer(pb::TRAIN)->files());
  if (!is_trial) return OkStatus();
  LogInfo("chose ", Count(run.state.job().train().epochs(), "epoch"));
  for (const std::string& text : IdleSettings(run.state.live(), run.data.dealer(pb::TRAIN)->rows()))
    run.reports.Warn(text);
  return OkStatus();
}

}  // namespace oarlock::phase
