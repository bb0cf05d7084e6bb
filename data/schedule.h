// How long a job trains, and the factor on its learning rates along the way.
#pragma once

#include "proto/checkpoint.pb.h"

namespace oarlock {

// The rows of an epoch, bad ones included.
int64_t EpochRows(const pb::Manifest& manifest);

// For a job that gives neither epochs nor batch_size. Few rows get more and smaller steps.
void ChooseLength(int64_t epoch_rows, int least_batch, pb::TrainConfig& train);

// For a resume that gives no batch_size.
inline void TakeLength(const pb::TrainConfig& saved, pb::TrainConfig& train) {
  train.set_batch_size(saved.batch_size());
  if (!train.has_epochs()) train.set_epochs(saved.epochs());
}

// Every role makes its own from a manifest, and they agree.
class Schedule {
 public:
  Schedule() = default;
  explicit Schedule(const pb::Manifest& manifest);

  // Steps count from 0.
  double FactorAt(int64_t step) const;

 private:
  pb::ScheduleConfig config_;
  double plateau_factor_ = 1;
};

}  // namespace oarlock
