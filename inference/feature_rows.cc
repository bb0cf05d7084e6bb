#include "inference/feature_rows.h"

#include <absl/strings/str_join.h>

#include "data/features/keys.h"
#include "kernels/registry.h"
#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Features = std::vector<pb::SparseColumn>;

StatusOr<pb::SparseColumn> FindFeature(const pb::DataConfig& data, const std::string& spelling) {
  const std::string name = FoldCase(Trim(spelling));
  if (const int found = FindSparse(data, name); found >= 0) return data.sparse(found);
  for (const pb::DenseColumn& feature : data.dense()) {
    if (feature.name() == name) return Mistake(Quote(name), " is dense, so it has no vectors");
  }
  if (data.sparse().empty()) return Mistake("the model has no sparse feature");
  Names known;
  for (const pb::SparseColumn& feature : data.sparse()) known.push_back(feature.name());
  return Mistake("the model has no feature ", Quote(name), "; the nearest is ",
                 Quote(Nearest(name, known)));
}

Features FeaturesIn(const pb::DataConfig& data, const TablePlacement& table) {
  Features features;
  for (const pb::SparseColumn& feature : data.sparse()) {
    const auto is_it = [&](const auto& feed) {
      return FoldCase(feed) == SparseFeed(feature.name());
    };
    if (std::ranges::any_of(table.key_feeds, is_it)) features.push_back(feature);
  }
  return features;
}

// Those that look the feature up, or failing that, one that it shares rows with.
Names TablesOf(const pb::DataConfig& data, const Placement& placement,
               const pb::SparseColumn& feature) {
  Names own;
  Names shared;
  for (const TablePlacement& table : placement.tables) {
    const Features features = FeaturesIn(data, table);
    const auto is_it = [&](const auto& other) { return other.name() == feature.name(); };
    const auto shares = [&](const auto& other) { return KeySpaceOf(other) == KeySpaceOf(feature); };
    if (std::ranges::any_of(features, is_it)) own.push_back(table.name);
    if (std::ranges::any_of(features, shares)) shared.push_back(table.name);
  }
  return own.empty() ? shared : own;
}

// An export does not record its model's type, so the program has to show it.
bool HasFirstOrderWeights(const pb::DataConfig& data, const pb::BlockDesc& block,
                          const FeatureRows& rows) {
  const Names pooled = {"pooled." + SparseFeed(rows.feature.name())};
  const std::vector<int32_t> sections = {rows.table.width - PredictedCount(data),
                                         PredictedCount(data)};
  return FindVar(block, "first_order") != nullptr &&
         std::ranges::any_of(block.ops(), [&](const pb::OpDesc& op) {
           return op.type() == "split" && Arguments(op, "X") == pooled &&
                  AttrOr(op, "sections", std::vector<int32_t>()) == sections;
         });
}

}  // namespace

StatusOr<FeatureRows> FindFeatureRows(const pb::DataConfig& data, const pb::ProgramDesc& program,
                                      bool is_own_program, const std::string& feature,
                                      const std::string& table) {
  FeatureRows rows;
  OARLOCK_ASSIGN(rows.feature, FindFeature(data, feature));
  const std::string name = Quote(rows.feature.name());
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(program));
  const Names tables = TablesOf(data, placement, rows.feature);
  if (tables.empty()) return Mistake("the program looks ", name, " up in no table");
  if (table.empty() ? tables.size() > 1 : std::ranges::count(tables, table) == 0) {
    const auto quote = [](std::string* text, const std::string& item) { *text += Quote(item); };
    return Mistake("the program looks ", name, " up in ", absl::StrJoin(tables, " and ", quote),
                   table.empty() ? "; choose one with --table" : ", not in " + Quote(table));
  }
  rows.table = *std::ranges::find(placement.tables, table.empty() ? tables[0] : table,
                                  &TablePlacement::name);
  rows.neighbours = FeaturesIn(data, rows.table);
  const bool is_cut = !is_own_program && HasFirstOrderWeights(data, program.blocks(0), rows);
  rows.dim = rows.table.width - (is_cut ? PredictedCount(data) : 0);
  return rows;
}

}  // namespace oarlock
