// How long a job trains, and the factor on its learning rates along the way.
#pragma once

#include "data/order/holdout.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// The rows of an epoch, bad ones included.
int64_t EpochRows(const pb::Manifest& manifest);
int64_t RowsThatPass(const pb::Manifest& manifest, RowFilter filter);
// Where the training of those rows ends, under the settings `train`.
int64_t EndStep(const pb::TrainConfig& train, const pb::Manifest& manifest, int64_t epoch_rows);
// The steps of an epoch over the rows that data.eval_time holds out. 0 in a job without that key.
int64_t LatestEpochSteps(const pb::Manifest& manifest);

// Every role makes its own from a manifest, and they agree.
class Schedule {
 public:
  Schedule() = default;
  explicit Schedule(const pb::Manifest& manifest);

  // Both take the job's own steps, from 0, and count on from where its parent stood.
  double FactorAt(int64_t step) const;
  int64_t OptimizerStep(int64_t step) const { return optimizer_steps_ + step; }

 private:
  pb::ScheduleConfig config_;
  double plateau_factor_ = 1;
  int64_t schedule_steps_ = 0;
  int64_t decay_start_ = 0;  // Counted as schedule_steps_ is.
  int64_t optimizer_steps_ = 0;
};

}  // namespace oarlock
