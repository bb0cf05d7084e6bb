#include "job/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/files/partitions.h"
#include "data/order/lanes.h"

namespace oarlock {

int64_t RowsThatPass(const pb::Manifest& manifest, RowFilter filter) {
  int64_t rows = 0;
  for (int i = 0; i < manifest.files_size(); ++i) rows += filter.Count(i, manifest.files(i));
  return rows;
}

int64_t EpochRows(const pb::Manifest& manifest) {
  return RowsThatPass(manifest, RowFilter::Of(manifest));
}

int64_t EndStep(const pb::TrainConfig& train, const pb::Manifest& manifest, int64_t epoch_rows) {
  if (!manifest.has_latest_rows()) return TotalSteps(train, epoch_rows, FirstStep(manifest));
  const int64_t end = manifest.latest_rows().end_step();
  return train.has_max_steps() ? std::min(end, train.max_steps()) : end;
}

int64_t LatestEpochSteps(const pb::Manifest& manifest) {
  const pb::Job& job = manifest.job();
  if (!job.data().has_eval_time()) return 0;
  return EpochSteps(job.train(), RowsThatPass(manifest, RowFilter::Evaluation(job.data())));
}

Schedule::Schedule(const pb::Manifest& manifest)
    : config_(manifest.job().schedule()),
      schedule_steps_(manifest.parent().schedule_steps()),
      decay_start_(config_.warmup_steps()),
      optimizer_steps_(manifest.parent().optimizer_steps()) {
  const pb::TrainConfig& train = manifest.job().train();
  if (!config_.has_decay_steps()) {
    // The decay spans the job's own steps. If it spanned its ancestors' too, each job of a chain
    // would get a smaller tail of it.
    decay_start_ = std::max(decay_start_, schedule_steps_);
    const int64_t rows = RowsThatPass(manifest, RowFilter::Training(manifest.job().data()));
    config_.set_decay_steps(
        schedule_steps_ + (EpochSteps(train, rows) + LatestEpochSteps(manifest)) * train.epochs());
  }
  if (manifest.verdicts().has_rate_factor()) plateau_factor_ = manifest.verdicts().rate_factor();
}

double Schedule::FactorAt(int64_t step) const {
  step += schedule_steps_;
  const int64_t warmup = config_.warmup_steps();
  if (step < warmup) {
    return plateau_factor_ * static_cast<double>(step + 1) / static_cast<double>(warmup);
  }
  if (config_.decay() == pb::DECAY_NONE) return plateau_factor_;
  const double last = config_.final_factor();
  if (step >= config_.decay_steps()) return plateau_factor_ * last;
  const double done = static_cast<double>(step - decay_start_) /
                      static_cast<double>(config_.decay_steps() - decay_start_);
  if (config_.decay() == pb::DECAY_EXPONENTIAL) return plateau_factor_ * std::pow(last, done);
  const double left =
      config_.decay() == pb::DECAY_COSINE ? (1 + std::cos(std::numbers::pi * done)) / 2 : 1 - done;
  return plateau_factor_ * (last + (1 - last) * left);
}

}  // namespace oarlock
