// What the settings of a job's data section mean. They must be in the form that loading gives.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "proto/job.pb.h"
#include "proto/objective.h"

namespace oarlock {

// The column of the files that a feature is read from.
template <typename Feature>
const std::string& SourceOf(const Feature& feature) {
  return feature.has_column() ? feature.column() : feature.name();
}

// The name that seeds a feature's keys, and that its rows are stored under.
inline const std::string& KeySpaceOf(const pb::SparseColumn& feature) {
  return feature.has_share() ? feature.share() : feature.name();
}

// The position in data.sparse, which is sorted by name, or -1.
inline int FindSparse(const pb::DataConfig& data, const std::string& name) {
  const auto& features = data.sparse();
  const auto found =
      std::partition_point(features.begin(), features.end(),
                           [&](const pb::SparseColumn& feature) { return feature.name() < name; });
  const bool is_there = found != features.end() && found->name() == name;
  return is_there ? static_cast<int>(found - features.begin()) : -1;
}

// The feature whose dim, optimizer and frozen hold for `feature`'s rows.
inline const pb::SparseColumn& OwnerOfRows(const pb::DataConfig& data,
                                           const pb::SparseColumn& feature) {
  return feature.has_share() ? data.sparse(FindSparse(data, feature.share())) : feature;
}
const pb::SparseColumn& OwnerOfRows(const pb::DataConfig& data, pb::SparseColumn&&) = delete;

// The `split` of a feature whose lists come as such, or as programs print them.
inline constexpr const char* kListSplit = "\x1f";

// Whether a predictor takes any number of keys a row for it. A cross of a list is one.
inline bool IsList(const pb::SparseColumn& feature) { return !feature.split().empty(); }
inline bool IsBucketed(const pb::SparseColumn& feature) {
  return feature.has_buckets() || !feature.boundaries().empty();
}

// Whether loading moves the feature to the sparse ones.
inline bool IsBucketized(const pb::DenseColumn& feature) {
  return feature.has_transform() ? feature.transform() == pb::TRANSFORM_BUCKETIZE
                                 : feature.has_buckets() || !feature.boundaries().empty();
}

inline pb::Pooling UsualPooling(const pb::SparseColumn& feature) {
  return feature.weighted() ? pb::POOLING_SUM : pb::POOLING_MEAN;
}
inline pb::Pooling PoolingOf(const pb::SparseColumn& feature) {
  return feature.has_pooling() ? feature.pooling() : UsualPooling(feature);
}

inline int SizeOf(const pb::DenseColumn& feature) { return std::max(feature.size(), 1); }

inline bool IsPiecewise(const pb::DenseColumn& feature) {
  return feature.transform() == pb::TRANSFORM_PIECEWISE;
}
// The inputs that a model gets for the feature. With `piecewise`, fitting changes their number.
inline int WidthOf(const pb::DenseColumn& feature) {
  return IsPiecewise(feature) ? std::max(feature.boundaries_size(), 1) : SizeOf(feature);
}

// The numbers in a row of all dense features.
inline int DenseWidth(const pb::DataConfig& data) {
  int width = 0;
  for (const pb::DenseColumn& feature : data.dense()) width += WidthOf(feature);
  return width;
}

// A data section with no label counts as having one with an empty name.
inline std::vector<std::string> LabelNames(const pb::DataConfig& data) {
  if (data.label().empty()) return {""};
  return {data.label().begin(), data.label().end()};
}
inline int LabelCount(const pb::DataConfig& data) { return std::max(data.label_size(), 1); }

// The numbers that a model predicts for a row, which are also its labels in a batch: one for each
// label, or one for each class of a multiclass label.
inline std::vector<std::string> PredictedNames(const pb::DataConfig& data) {
  if (!IsMulticlass(data)) return LabelNames(data);
  return {data.classes().begin(), data.classes().end()};
}
inline int PredictedCount(const pb::DataConfig& data) {
  return IsMulticlass(data) ? data.classes_size() : LabelCount(data);
}

// Whether the feature is made from a column of times.
template <typename Feature>
bool IsOfTime(const Feature& feature) {
  return feature.has_part() || feature.has_since();
}

// A column that features are made from.
struct InputColumn {
  const std::string* name;  // Points into the data section.
  // The feature that reads it. Both are null for a cross's member, a `since` and a join's key.
  const pb::DenseColumn* dense = nullptr;
  const pb::SparseColumn* sparse = nullptr;
  bool is_time = false;

  bool is_number() const {
    return !is_time && (dense != nullptr || (sparse != nullptr && IsBucketed(*sparse)));
  }
  bool is_raw() const { return sparse != nullptr && sparse->raw(); }
  // What stands between the values of a list in one text. Empty if it holds one value.
  const char* split() const {
    if (dense == nullptr) return sparse != nullptr ? sparse->split().c_str() : "";
    return dense->has_split() || SizeOf(*dense) == 1 ? dense->split().c_str() : " ";
  }
  // The feature's own words for a missing number or time.
  const google::protobuf::RepeatedPtrField<std::string>& missing() const {
    if (dense != nullptr) return dense->missing();
    return (sparse != nullptr ? *sparse : pb::SparseColumn::default_instance()).missing();
  }
};

// One for each dense feature, for each sparse one that is no cross, and for each other member of a
// cross, in that order. So a name may come several times.
std::vector<InputColumn> FeatureColumns(const pb::DataConfig& data);
// Those, and then each `since` and the key of each join that any of them needs.
std::vector<InputColumn> ReadColumns(const pb::DataConfig& data);
// Those of them that a row must bring, as no side table gives them.
std::vector<InputColumn> InputColumns(const pb::DataConfig& data);

inline bool IsByPartition(const pb::DataConfig& data) {
  return data.order() == pb::ORDER_BY_PARTITION;
}

inline bool IsAsync(const pb::Job& job) { return job.train().mode() == pb::MODE_ASYNC; }
inline bool Evicts(const pb::TablesConfig& tables) {
  return tables.when_full() == pb::WHEN_FULL_EVICT;
}

// Whether the texts of the feature's keys are stored.
inline bool KeepsIds(const pb::DataConfig& data, const pb::SparseColumn& feature) {
  return OwnerOfRows(data, feature).keep_ids() && !feature.raw() && feature.cross().empty();
}

inline bool Resets(const pb::TrainConfig& train, pb::Reset part) {
  return std::ranges::count(train.reset(), part) > 0;
}

// The rows in each shard of a file. Logs are often sorted, so small files get small shards; huge
// ones get large shards, which keeps their index small.
int64_t ShardRows(const pb::DataConfig& data, int64_t file_rows);

}  // namespace oarlock
