// A stored model made ready to run on a job's batches.
#pragma once

#include <vector>

#include "base/thread_pool.h"
#include "engine/plan/columns.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

struct PlannedProgram {
  pb::ProgramDesc program;
  std::vector<FeedSource> feeds;
};

struct ModelPlan {
  Placement placement;
  ColumnBinding columns;
  // For each sparse feature of the data section, and then each copied one.
  std::vector<uint32_t> feature_ids;
  // Where each dense parameter starts when all lie in one array, and then that array's size.
  std::vector<size_t> dense_offsets;

  size_t outputs = 1;  // The numbers that it predicts a row: for the first label, or for each.
  // Fetches the predictions.
  PlannedProgram predict;
  // Fetches the mean loss, then the gradients of the loss summed over the rows: of each dense
  // parameter, then of each table.
  PlannedProgram train;

  size_t dense_floats() const { return dense_offsets.back(); }
  // In async training, the dense parameters of pserver `owner`, which are about an equal share.
  Range DenseOwnedBy(int owner, int owners) const;
  Range FloatsOf(Range parameters) const {
    return {dense_offsets[parameters.begin], dense_offsets[parameters.end]};
  }
  static size_t DenseFetch(size_t parameter) { return 1 + parameter; }
  size_t TableFetch(size_t table) const { return 1 + placement.dense.size() + table; }
};

// Only the plan's placement, columns, feature ids and outputs. It rewrites `program` as BindColumns
// does.
Status PlanFeeds(const pb::DataConfig& data, pb::ProgramDesc& program, ModelPlan& plan);

// Checks the program, plans placement, binds the columns, runs the passes, and appends the backward
// ops.
StatusOr<ModelPlan> PlanModel(const OpRegistry& registry, const pb::Model& model,
                              const pb::DataConfig& data);

}  // namespace oarlock
