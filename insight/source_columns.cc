#include "insight/source_columns.h"

#include <map>
#include <set>

#include "proto/features.h"

namespace oarlock {

std::vector<SourceColumn> SourceColumnsOf(const pb::DataConfig& recipe) {
  std::map<std::string, std::set<std::string>> readers;
  const auto add_sources = [&](const auto& feature, const std::string& reader) {
    readers[SourceOf(feature)].insert(reader);
    if (feature.has_since()) readers[feature.since()].insert(reader);
  };
  for (const pb::DenseColumn& feature : recipe.dense()) add_sources(feature, feature.name());
  for (const pb::SparseColumn& feature : recipe.sparse()) {
    if (feature.cross().empty()) add_sources(feature, feature.name());
    for (const std::string& member : feature.cross()) {
      if (const int found = FindSparse(recipe, member); found >= 0) {
        add_sources(recipe.sparse(found), feature.name());
      } else {
        readers[member].insert(feature.name());
      }
    }
  }
  std::map<std::string, std::string> side_tables;
  for (const pb::Join& join : recipe.join()) {
    for (const std::string& name : join.take()) side_tables[join.prefix() + name] = join.name();
  }
  std::vector<SourceColumn> columns;
  columns.reserve(readers.size());
  for (const auto& [name, features] : readers)
    columns.push_back({name, side_tables[name], {features.begin(), features.end()}});
  return columns;
}

}  // namespace oarlock
