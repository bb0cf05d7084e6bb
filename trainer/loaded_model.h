#pragma once

#include <memory>
#include <vector>

#include "data/files/partitions.h"
#include "data/order/lanes.h"
#include "job/schedule.h"
#include "trainer/batch_reader.h"
#include "trainer/env.h"

namespace oarlock {

// What a load task gives a trainer for one term. Only the replica changes afterwards, so the
// threads that read rows may use the rest.
struct LoadedModel {
  // The side tables that are `known` are not read again.
  static StatusOr<std::unique_ptr<LoadedModel>> Load(const TrainerEnv& env, const pb::Task& task,
                                                     const SideTables& known = {});

  const pb::Manifest& manifest() const { return task.manifest(); }
  const pb::Job& job() const { return manifest().job(); }
  // The steps of the first epoch over the present files. Later epochs meet the same bad rows again.
  int64_t first_step() const { return FirstStep(manifest()); }
  int64_t first_epoch_end() const { return first_step() + EpochSteps(job().train(), epoch_rows); }
  bool MeasuresCoverageAt(int64_t step) const;

  // A reader of the training rows of `lanes`.
  std::shared_ptr<BatchReader> ReadTraining(const TrainerEnv& env, std::vector<int> lanes,
                                            Member& member) const;

  pb::Term term;
  pb::LoadTask task;
  int64_t epoch_rows = 0;
  SideTables side_tables;
  TabletMap tablets;
  Optimizer dense_optimizer;
  ModelPlan plan;
  std::unique_ptr<Replica> replica;
};

}  // namespace oarlock
