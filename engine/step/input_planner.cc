#include "engine/step/input_planner.h"

#include "engine/plan/model_plan.h"

namespace oarlock {

InputPlanner::InputPlanner(const ModelPlan* plan, const TabletMap& tablets, int parts)
    : plan_(plan), parts_(parts) {
  for (Part& part : parts_) {
    part.positions.resize(plan->feature_ids.size());
    batches_.push_back(&part.batch);
  }
  for (const std::vector<int>& features : plan->columns.table_features)
    tables_.emplace_back(features, plan->feature_ids, tablets, parts);
}

void InputPlanner::Number(int index) {
  std::vector<SparseValues>& sparse = part(index).sparse;
  const std::vector<int>& copied = plan_->columns.copied_features;
  sparse.resize(plan_->feature_ids.size());
  for (size_t i = 0; i < copied.size(); ++i)
    sparse[sparse.size() - copied.size() + i] = sparse[copied[i]];
  for (DistinctKeys& table : tables_) table.NumberPart(index, part(index));
}

void InputPlanner::Join(ThreadPool& pool, StepInput& input) {
  pool.RunAtLowPriority(parts(), [&](int task) {
    for (DistinctKeys& table : tables_) table.MergeBuckets(task);
  });
  input.tables.resize(tables_.size());
  for (size_t t = 0; t < tables_.size(); ++t) tables_[t].Arrange(input.tables[t]);
  ArrangeBatch(batches_, input.batch);
  pool.RunAtLowPriority(parts(), [&](int task) { Write(task, input); });
}

void InputPlanner::Write(int index, StepInput& input) {
  Part& own = parts_[index];
  for (size_t t = 0; t < tables_.size(); ++t) {
    tables_[t].WriteKeys(index, input.tables[t]);
    const std::span<const uint32_t> positions = tables_[t].Positions(index);
    for (const int feature : plan_->columns.table_features[t]) own.positions[feature] = positions;
  }
  PackPart(batches_, index, own.positions, input.batch);
}

}  // namespace oarlock
