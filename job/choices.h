// What a new job leaves open until its rows are known, and the rules that close it. An open key is
// unset. tuning/ takes the measurements that some of the rules need.
#pragma once

#include <cstdint>

#include "proto/job.pb.h"

namespace oarlock {

// A job of fewer rows an epoch can afford a trial, and needs regularizing.
inline constexpr int64_t kLargeJobRows = 1'000'000;

// A warm start goes on with its parent's values.
inline bool TunesItself(const pb::Job& job) {
  return job.train().tune() && !job.train().has_init_from();
}
inline bool IsSmallAndTuned(const pb::Job& job, int64_t epoch_rows) {
  return TunesItself(job) && epoch_rows < kLargeJobRows;
}

// The type and the sizes of a model for so many rows and sparse features.
pb::ModelConfig ModelFor(int64_t rows, int sparse_features);

// Few rows get small steps.
int BatchSizeFor(int64_t epoch_rows, int least_batch);
// For a job that has no trial.
int EpochsFor(int64_t epoch_rows);

// optimizer.sparse.table_l2, where a small job tunes it.
float UsualTableL2(const pb::ModelConfig& model, int64_t epoch_rows);

// Closes the model and optimizer sections.
void ChooseModelAndRates(int64_t epoch_rows, pb::Job& job);

// Closes the epochs and the table_l2 that a warm start takes from its parent. A tuned parent's were
// made for its rows, so a job with `growth` times as many gets that much less of each.
void ScaleParentsChoices(const pb::Job& parent, double growth, pb::Job& job);

// Gives `job` what `saved`, the same job at a later time, has chosen.
void TakeChoices(const pb::Job& saved, pb::Job& job);

}  // namespace oarlock
