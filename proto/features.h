// What the settings of a job's data section mean. They must be in the form that loading gives.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "proto/job.pb.h"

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

// The position in data.sparse, or -1.
inline int FindSparse(const pb::DataConfig& data, const std::string& name) {
  const auto found = std::ranges::find(
      data.sparse(), name, [](const pb::SparseColumn& column) { return column.name(); });
  return found == data.sparse().end() ? -1 : static_cast<int>(found - data.sparse().begin());
}

// The feature whose dim, optimizer and frozen hold for `feature`'s rows.
inline const pb::SparseColumn& OwnerOfRows(const pb::DataConfig& data,
                                           const pb::SparseColumn& feature) {
  return feature.has_share() ? data.sparse(FindSparse(data, feature.share())) : feature;
}
const pb::SparseColumn& OwnerOfRows(const pb::DataConfig& data, pb::SparseColumn&&) = delete;

// Whether a predictor takes any number of keys a row for it. A cross of a list is one.
inline bool IsList(const pb::SparseColumn& feature) { return !feature.split().empty(); }
inline bool IsBucketed(const pb::SparseColumn& feature) {
  return feature.has_buckets() || !feature.boundaries().empty();
}

inline int SizeOf(const pb::DenseColumn& feature) { return std::max(feature.size(), 1); }

// The numbers in a row of all dense features.
inline int DenseWidth(const pb::DataConfig& data) {
  int width = 0;
  for (const pb::DenseColumn& feature : data.dense()) width += SizeOf(feature);
  return width;
}

inline std::vector<std::string> LabelNames(const pb::DataConfig& data) {
  if (data.labels().empty()) return {data.label()};
  return {data.labels().begin(), data.labels().end()};
}
inline int LabelCount(const pb::DataConfig& data) { return std::max(data.labels_size(), 1); }

inline bool IsRegression(const pb::DataConfig& data, size_t label) {
  return !data.objective().empty() && data.objective(static_cast<int>(label)) == "regression";
}

// A column of the files that features are made from.
struct InputColumn {
  const std::string* name;         // Points into the data section.
  const pb::DenseColumn* dense;    // The feature that reads it. Both are null if only crosses do.
  const pb::SparseColumn* sparse;  //

  bool is_number() const { return dense != nullptr || (sparse != nullptr && IsBucketed(*sparse)); }
  bool is_raw() const { return sparse != nullptr && sparse->raw(); }
  // What stands between the values of a list in one text. Empty if it holds one value.
  const char* split() const {
    if (dense == nullptr) return sparse != nullptr ? sparse->split().c_str() : "";
    return dense->has_split() || SizeOf(*dense) == 1 ? dense->split().c_str() : " ";
  }
};

// One for each dense feature, for each sparse one that is no cross, and for each other member of a
// cross, in that order. So a name may come several times.
inline std::vector<InputColumn> InputColumns(const pb::DataConfig& data) {
  std::vector<InputColumn> columns;
  for (const pb::DenseColumn& dense : data.dense()) columns.push_back({&SourceOf(dense), &dense});
  for (const pb::SparseColumn& sparse : data.sparse()) {
    if (sparse.cross().empty()) columns.push_back({&SourceOf(sparse), nullptr, &sparse});
  }
  const size_t features = columns.size();
  for (const pb::SparseColumn& sparse : data.sparse()) {
    for (const std::string& member : sparse.cross()) {
      const bool is_known = std::any_of(columns.begin() + features, columns.end(),
                                        [&](const auto& column) { return *column.name == member; });
      if (!is_known && FindSparse(data, member) < 0) columns.push_back({&member});
    }
  }
  return columns;
}

inline bool IsByPartition(const pb::DataConfig& data) { return data.has_order(); }

// Whether the texts of the feature's keys are stored.
inline bool KeepsIds(const pb::DataConfig& data, const pb::SparseColumn& feature) {
  return OwnerOfRows(data, feature).keep_ids() && !feature.raw() && feature.cross().empty();
}

// `part` is dense, tables, optimizer, schedule or statistics.
inline bool Resets(const pb::TrainConfig& train, std::string_view part) {
  return std::ranges::count(train.reset(), part) > 0;
}

// Without the settings that only say which rows are trained, and what is kept of them.
pb::DataConfig RecipeOf(pb::DataConfig data);

// The rows in each shard of a file. Logs are often sorted, so small files get small shards; huge
// ones get large shards, which keeps their index small.
int64_t ShardRows(const pb::DataConfig& data, int64_t file_rows);

// A release that does not know a data section's version would misread it. Version 0 is names,
// `split` and `raw` in delimited text. Whether `shard_rows` matters depends on the files, so it
// does not count.
int RecipeVersion(const pb::DataConfig& data);
// The same, of all the settings that decide how a job trains. Version 2 is the tables section.
int JobVersion(const pb::Job& job);
// The latest of either.
inline constexpr int kRecipeVersion = 2;

}  // namespace oarlock
