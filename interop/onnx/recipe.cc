#include "interop/onnx/recipe.h"

#include <nlohmann/json.hpp>

#include "data/formats/cells.h"
#include "proto/features.h"
#include "settings/key.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

template <typename List>
Json ListOf(const List& values) {
  return std::vector(values.begin(), values.end());
}

template <typename Feature>
void AddReading(const Feature& feature, Json& json) {
  if (feature.has_column()) json["column"] = feature.column();
  if (feature.has_part()) json["part"] = Spelling(feature.part());
  if (feature.has_since()) json["since"] = feature.since();
  if (!feature.missing().empty()) json["missing"] = ListOf(feature.missing());
}

// A cell is a text, or a list of them.
Json JoinJson(const pb::Join& join, const SideTable& table) {
  Json columns = Json::array();
  for (const std::string& name : join.take()) columns.push_back(join.prefix() + name);
  // An ordered object would take linear time to find each key.
  Json rows = Json::array();
  Cells cells;
  table.ForEach([&](std::string_view key, std::string_view packed_row) {
    Json& row = rows.emplace_back(Json::array({key}));
    packed::Unpack(packed_row, cells);
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::span values = cells.values(i);
      row.push_back(values.size() == 1 ? Json(values[0])
                                       : Json(std::vector(values.begin(), values.end())));
    }
  });
  return {{"key", join.key()}, {"columns", std::move(columns)}, {"rows", std::move(rows)}};
}

Json DenseJson(const pb::DenseColumn& column) {
  Json json = {{"name", column.name()}};
  AddReading(column, json);
  if (column.transform() != pb::TRANSFORM_LOG1P) json["transform"] = Spelling(column.transform());
  if (column.has_size()) json["size"] = column.size();
  if (column.has_split()) json["split"] = column.split();
  if (IsPiecewise(column)) json["boundaries"] = ListOf(column.boundaries());
  if (!column.mean().empty()) json["mean"] = ListOf(column.mean());
  if (!column.stddev().empty()) json["stddev"] = ListOf(column.stddev());
  return json;
}

// Its other settings are part of the graph, or matter only in training.
Json SparseJson(const pb::SparseColumn& column) {
  Json json = {{"name", column.name()}, {"split", column.split()}, {"raw", column.raw()}};
  AddReading(column, json);
  if (column.as_text()) json["as_text"] = true;
  if (!column.padding().empty()) json["padding"] = column.padding();
  if (column.has_max_length()) json["max_length"] = column.max_length();
  if (column.keep() != pb::KEEP_LAST) json["keep"] = Spelling(column.keep());
  if (column.weighted()) json["weighted"] = true;
  if (IsBucketed(column)) json["boundaries"] = ListOf(column.boundaries());
  if (!column.cross().empty()) json["cross"] = ListOf(column.cross());
  if (column.has_share()) json["share"] = column.share();
  return json;
}

Json ToJson(const pb::Export& origin, const SideTables& tables) {
  const pb::DataConfig& data = origin.recipe();
  Json json = {
      {"key_version", origin.key_version()}, {"dense", Json::array()}, {"sparse", Json::array()}};
  for (const pb::DenseColumn& column : data.dense()) {
    json["dense"].push_back(column.name());
    if (Json settings = DenseJson(column); settings.size() > 1) {
      json["numbers"].push_back(std::move(settings));
    }
  }
  for (const pb::SparseColumn& column : data.sparse()) json["sparse"].push_back(SparseJson(column));
  if (LabelCount(data) > 1) json["labels"] = LabelNames(data);
  if (IsMulticlass(data)) json["classes"] = PredictedNames(data);
  if (data.time_zone() != "UTC") json["time_zone"] = data.time_zone();
  const std::vector<InputColumn> read = ReadColumns(data);
  for (int i = 0; i < data.join_size(); ++i) {
    if (std::ranges::count(read, &data.join(i).key(), &InputColumn::name) > 0)
      json["join"].push_back(JoinJson(data.join(i), *tables[i]));
  }
  if (data.has_negative_rate()) json["negative_rate"] = data.negative_rate();
  if (data.encoding() != "auto") json["encoding"] = data.encoding();
  if (data.has_decimal()) json["decimal"] = data.decimal();
  return json;
}

}  // namespace

std::optional<std::string> RecipeJson(const pb::Export& origin, const SideTables& tables) {
  const Json recipe = ToJson(origin, tables);
  const auto text = [&](Json::error_handler_t bad_bytes) {
    return recipe.dump(-1, ' ', /*ensure_ascii=*/true, bad_bytes);
  };
  std::string json = text(Json::error_handler_t::replace);
  if (json == text(Json::error_handler_t::ignore)) return json;
  return {};
}

}  // namespace oarlock
