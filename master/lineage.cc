#include "master/lineage.h"

#include <algorithm>

#include "checkpoint/part.h"
#include "checkpoint/store.h"
#include "data/files/partitions.h"
#include "master/drift.h"
#include "proto/features.h"

namespace oarlock {

void TakeOver(const std::string& parent_checkpoint_dir, const pb::Manifest& parent,
              const pb::Job& job, pb::Manifest& manifest) {
  const int64_t step = parent.progress().step();
  const pb::Parent& earlier = parent.parent();
  pb::Parent& record = *manifest.mutable_parent();
  record.set_job_dir(parent_checkpoint_dir.substr(0, parent_checkpoint_dir.rfind('/')));
  record.set_step(step);
  record.set_model_digest(ModelDigest(parent));
  record.set_steps(LifetimeSteps(parent));
  record.set_epochs(earlier.epochs() + EpochsBegun(parent.progress()));
  const pb::TrainConfig& train = job.train();
  if (!Resets(train, pb::RESET_OPTIMIZER) && !Resets(train, pb::RESET_DENSE) &&
      job.optimizer().dense().type() == parent.job().optimizer().dense().type()) {
    record.set_optimizer_steps(earlier.optimizer_steps() + step);
  }
  if (!Resets(train, pb::RESET_SCHEDULE)) {
    record.set_schedule_steps(earlier.schedule_steps() + step);
    if (job.schedule().has_plateau_factor() && parent.verdicts().has_rate_factor())
      manifest.mutable_verdicts()->set_rate_factor(parent.verdicts().rate_factor());
  }
  for (pb::DataPartition& partition :
       RecentPartitions(parent, /*skipped=*/0, LateFiles::kNotCounted)) {
    pb::DataPartition& kept = *record.add_partitions() = std::move(partition);
    for (const std::string& path : parent.job().data().exclude()) LeaveOut(path, kept);
  }
}

void NoteExclusions(const pb::Job& job, pb::Manifest& manifest) {
  const auto add = [&]() -> pb::Intervention& {
    pb::Intervention& entry = *manifest.add_interventions();
    entry.set_at_step(manifest.progress().step());
    return entry;
  };
  for (const std::string& path : job.data().exclude()) {
    if (std::ranges::count(manifest.job().data().exclude(), path) == 0)
      add().set_excluded_path(path);
  }
  for (const int64_t step : job.train().exclude_steps()) {
    if (std::ranges::count(manifest.job().train().exclude_steps(), step) == 0)
      add().set_excluded_step(step);
  }
}

}  // namespace oarlock
