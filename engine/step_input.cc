#include "engine/step_input.h"

#include <numeric>

#include "engine/model_plan.h"
#include "table/partition.h"

namespace oarlock {

void KeyPlanner::Plan(StepInput& input) {
  std::vector<SparseValues>& sparse = input.batch.sparse;
  const std::vector<int>& copied = plan_->columns.copied_features;
  sparse.resize(plan_->feature_ids.size());
  for (size_t i = 0; i < copied.size(); ++i)
    sparse[sparse.size() - copied.size() + i] = sparse[copied[i]];
  input.tables.resize(plan_->columns.table_features.size());
  for (size_t t = 0; t < input.tables.size(); ++t) {
    const std::vector<int>& features = plan_->columns.table_features[t];
    size_t values = 0;
    for (const int feature : features) values += input.batch.sparse[feature].keys.size();
    set_.Reset(values);
    features_.clear();
    for (const int feature : features) {
      set_.Number(input.batch.sparse[feature].keys);
      features_.resize(set_.size(), plan_->feature_ids[feature]);
    }
    TableKeys& table = input.tables[t];
    table.keys.assign(set_.keys().begin(), set_.keys().end());
    table.features = features_;
    table.owner_offsets = {0, table.keys.size()};
    if (owners_ > 1) GroupByOwner(features, input.batch, table);
  }
}

void KeyPlanner::GroupByOwner(const std::vector<int>& features, Batch& batch, TableKeys& table) {
  const std::span<const uint64_t> keys = set_.keys();
  positions_.resize(keys.size());
  table.owner_offsets.assign(owners_ + 1, 0);
  for (size_t i = 0; i < keys.size(); ++i) {
    positions_[i] = OwnerOf(PartitionOf(keys[i]), owners_);
    ++table.owner_offsets[positions_[i] + 1];
  }
  std::partial_sum(table.owner_offsets.begin(), table.owner_offsets.end(),
                   table.owner_offsets.begin());
  next_ = table.owner_offsets;
  for (size_t i = 0; i < keys.size(); ++i) {
    const size_t position = next_[positions_[i]]++;
    positions_[i] = static_cast<uint32_t>(position);
    table.keys[position] = keys[i];
    table.features[position] = features_[i];
  }
  for (const int feature : features) {
    for (uint64_t& number : batch.sparse[feature].keys) number = positions_[number];
  }
}

}  // namespace oarlock
