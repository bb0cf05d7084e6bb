#include "interop/onnx/recipe.h"

#include <nlohmann/json.hpp>

#include "proto/features.h"
#include "settings/key.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

template <typename List>
Json ListOf(const List& values) {
  return std::vector(values.begin(), values.end());
}

Json DenseJson(const pb::DenseColumn& column) {
  Json json = {{"name", column.name()}};
  if (column.has_column()) json["column"] = column.column();
  if (column.transform() != pb::TRANSFORM_LOG1P) json["transform"] = Spelling(column.transform());
  if (column.has_size()) json["size"] = column.size();
  if (column.has_split()) json["split"] = column.split();
  if (!column.mean().empty()) json["mean"] = ListOf(column.mean());
  if (!column.stddev().empty()) json["stddev"] = ListOf(column.stddev());
  return json;
}

// Its other settings are part of the graph, or matter only in training.
Json SparseJson(const pb::SparseColumn& column) {
  Json json = {{"name", column.name()}, {"split", column.split()}, {"raw", column.raw()}};
  if (column.has_column()) json["column"] = column.column();
  if (column.has_max_length()) json["max_length"] = column.max_length();
  if (column.keep() != pb::KEEP_LAST) json["keep"] = Spelling(column.keep());
  if (column.weighted()) json["weighted"] = true;
  if (IsBucketed(column)) json["boundaries"] = ListOf(column.boundaries());
  if (!column.cross().empty()) json["cross"] = ListOf(column.cross());
  if (column.has_share()) json["share"] = column.share();
  return json;
}

Json ToJson(const pb::Export& origin) {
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
  if (data.has_negative_rate()) json["negative_rate"] = data.negative_rate();
  if (data.encoding() != "auto") json["encoding"] = data.encoding();
  if (data.has_decimal()) json["decimal"] = data.decimal();
  return json;
}

}  // namespace

std::optional<std::string> RecipeJson(const pb::Export& origin) {
  const Json recipe = ToJson(origin);
  const auto text = [&](Json::error_handler_t bad_bytes) {
    return recipe.dump(-1, ' ', /*ensure_ascii=*/true, bad_bytes);
  };
  std::string json = text(Json::error_handler_t::replace);
  if (json == text(Json::error_handler_t::ignore)) return json;
  return {};
}

}  // namespace oarlock
