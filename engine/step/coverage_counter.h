// Counts how often each feature is missing or new to a model, alike in training and in scoring.
#pragma once

#include <vector>

#include <absl/container/flat_hash_set.h>

#include "engine/plan/model_plan.h"
#include "engine/step/step_input.h"

namespace oarlock {

// For each table, and each of a StepInput's keys of it: 1 if the key has a row, and else 0.
using HasRows = std::vector<std::vector<uint8_t>>;

struct CoverageTally {
  static constexpr size_t kMostExamples = 8;

  // Makes room for that many features.
  void Fit(int features);
  void NoteNewKey(int feature, uint64_t key);
  void Merge(const CoverageTally& other);

  // A missing value is not counted among the keys.
  pb::Coverage counts;
  // For each feature, its first distinct new keys.
  std::vector<std::vector<uint64_t>> new_keys;
};

// Thread-safe.
class CoverageCounter {
 public:
  // `plan` must outlive it.
  CoverageCounter(const ModelPlan* plan, const pb::DataConfig& data);

  // The batch must have counted its missing dense features. A sparse feature is missing where its
  // only value is empty, or a usual word for that such as NULL. One in no table has no new keys.
  void Add(const StepInput& input, const HasRows& has_rows, CoverageTally& tally) const;

 private:
  const ModelPlan* plan_;
  int dense_features_;
  int sparse_features_;
  absl::flat_hash_set<uint64_t> missing_keys_;  // Of all features.
};

}  // namespace oarlock
