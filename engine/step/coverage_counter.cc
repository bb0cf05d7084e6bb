#include "engine/step/coverage_counter.h"

#include <algorithm>
#include <array>

#include "data/features/keys.h"
#include "proto/features.h"

namespace oarlock {
namespace {

enum KeyKind : uint8_t { kKnown, kNew, kMissing, kKinds };
using KindCounts = std::array<int64_t, kKinds>;

template <typename KindOf>
KindCounts CountKinds(const PackedBatch::Sparse& feature, KindOf kind_of) {
  KindCounts counts{};
  for (const uint64_t key : feature.keys) ++counts[kind_of(key)];
  if (feature.offsets.empty() || counts[kMissing] == 0) return counts;
  // Among other values, such a word is one of them.
  int64_t alone = 0;
  for (size_t row = 1; row < feature.offsets.size(); ++row) {
    const int64_t first = feature.offsets[row - 1];
    if (feature.offsets[row] == first + 1 && kind_of(feature.keys[first]) == kMissing) ++alone;
  }
  counts[kKnown] += counts[kMissing] - alone;
  counts[kMissing] = alone;
  return counts;
}

}  // namespace

void CoverageTally::Fit(int features) {
  if (features <= counts.keys_size()) return;
  counts.mutable_missing_rows()->Resize(features, 0);
  counts.mutable_keys()->Resize(features, 0);
  counts.mutable_new_keys()->Resize(features, 0);
  new_keys.resize(features);
}

void CoverageTally::NoteNewKey(int feature, uint64_t key) {
  std::vector<uint64_t>& keys = new_keys[feature];
  if (keys.size() < kMostExamples && std::ranges::count(keys, key) == 0) keys.push_back(key);
}

void CoverageTally::Merge(const CoverageTally& other) {
  Fit(other.counts.keys_size());
  counts.set_rows(counts.rows() + other.counts.rows());
  for (int i = 0; i < other.counts.keys_size(); ++i) {
    (*counts.mutable_missing_rows())[i] += other.counts.missing_rows(i);
    (*counts.mutable_keys())[i] += other.counts.keys(i);
    (*counts.mutable_new_keys())[i] += other.counts.new_keys(i);
    for (const uint64_t key : other.new_keys[i]) NoteNewKey(i, key);
  }
}

CoverageCounter::CoverageCounter(const ModelPlan* plan, const pb::DataConfig& data)
    : plan_(plan), dense_features_(data.dense_size()), sparse_features_(data.sparse_size()) {
  for (const pb::SparseColumn& feature : data.sparse()) {
    const uint64_t seed = FeatureSeed(KeySpaceOf(feature));
    for (const char* word :
         {"", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "None", "\\N", "?", "-"}) {
      missing_keys_.insert(KeyOf(seed, word));
    }
  }
}

void CoverageCounter::Add(const StepInput& input, const HasRows& has_rows,
                          CoverageTally& tally) const {
  const PackedBatch& batch = input.batch;
  tally.Fit(dense_features_ + sparse_features_);
  pb::Coverage& counts = tally.counts;
  counts.set_rows(counts.rows() + static_cast<double>(batch.rows()));
  const auto add = [](auto* sums, int index, int64_t count) {
    (*sums)[index] += static_cast<double>(count);
  };
  for (int i = 0; i < dense_features_; ++i)
    add(counts.mutable_missing_rows(), i, batch.missing_rows[i]);

  std::vector<bool> is_counted(sparse_features_);
  std::vector<KeyKind> kinds;
  for (size_t t = 0; t < input.tables.size(); ++t) {
    const std::vector<uint64_t>& keys = input.tables[t].keys;
    kinds.resize(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      kinds[i] = has_rows[t][i] != 0 ? kKnown : kNew;
      if (missing_keys_.contains(keys[i])) kinds[i] = kMissing;
    }
    for (const int slot : plan_->columns.table_features[t]) {
      const int copy = slot - sparse_features_;
      const int feature = copy < 0 ? slot : plan_->columns.copied_features[copy];
      if (is_counted[feature]) continue;
      is_counted[feature] = true;
      const int index = dense_features_ + feature;
      const KindCounts found =
          CountKinds(batch.sparse[slot], [&](uint64_t position) { return kinds[position]; });
      add(counts.mutable_missing_rows(), index, found[kMissing]);
      add(counts.mutable_keys(), index, found[kKnown] + found[kNew]);
      add(counts.mutable_new_keys(), index, found[kNew]);
      if (found[kNew] == 0) continue;
      for (const uint64_t position : batch.sparse[slot].keys) {
        if (tally.new_keys[index].size() == CoverageTally::kMostExamples) break;
        if (kinds[position] == kNew) tally.NoteNewKey(index, keys[position]);
      }
    }
  }
  for (int feature = 0; feature < sparse_features_; ++feature) {
    if (is_counted[feature]) continue;
    const KindCounts found = CountKinds(batch.sparse[feature], [&](uint64_t key) {
      return missing_keys_.contains(key) ? kMissing : kKnown;
    });
    add(counts.mutable_missing_rows(), dense_features_ + feature, found[kMissing]);
  }
}

}  // namespace oarlock
