#include "proto/features.h"

#include <set>

namespace oarlock {
namespace {

bool Gives(const pb::Join& join, const std::string& column) {
  return column.starts_with(join.prefix()) &&
         std::ranges::count(join.take(), column.substr(join.prefix().size())) > 0;
}

}  // namespace

std::vector<InputColumn> FeatureColumns(const pb::DataConfig& data) {
  std::vector<InputColumn> columns;
  for (const pb::DenseColumn& dense : data.dense())
    columns.push_back({&SourceOf(dense), &dense, nullptr, IsOfTime(dense)});
  for (const pb::SparseColumn& sparse : data.sparse()) {
    if (sparse.cross().empty())
      columns.push_back({&SourceOf(sparse), nullptr, &sparse, IsOfTime(sparse)});
  }
  std::set<std::string> members;
  for (const pb::SparseColumn& sparse : data.sparse()) {
    for (const std::string& member : sparse.cross()) {
      if (FindSparse(data, member) < 0 && members.insert(member).second)
        columns.push_back({&member});
    }
  }
  return columns;
}

std::vector<InputColumn> ReadColumns(const pb::DataConfig& data) {
  std::vector<InputColumn> columns = FeatureColumns(data);
  const auto add_starts = [&](const auto& features) {
    for (const auto& feature : features) {
      if (feature.has_since()) columns.push_back({.name = &feature.since(), .is_time = true});
    }
  };
  add_starts(data.dense());
  add_starts(data.sparse());
  // A join's key may come from an earlier join.
  for (int i = data.join_size() - 1; i >= 0; --i) {
    const pb::Join& join = data.join(i);
    const auto is_given = [&](const InputColumn& column) { return Gives(join, *column.name); };
    if (std::ranges::any_of(columns, is_given)) columns.push_back({&join.key()});
  }
  return columns;
}

std::vector<InputColumn> InputColumns(const pb::DataConfig& data) {
  std::vector<InputColumn> columns = ReadColumns(data);
  for (const pb::Join& join : data.join())
    std::erase_if(columns, [&](const InputColumn& column) { return Gives(join, *column.name); });
  return columns;
}

int64_t ShardRows(const pb::DataConfig& data, int64_t file_rows) {
  int64_t rows = 16;
  while (rows < data.shard_rows() && file_rows > rows * 1024) rows *= 2;
  while (rows < 65536 && file_rows > rows * 65536) rows *= 2;
  return rows;
}

}  // namespace oarlock
