#include "models/fields.h"

#include <cmath>

#include <absl/strings/ascii.h>

#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

std::string PoolType(const pb::SparseColumn& feature) {
  if (!feature.has_pooling()) return feature.weighted() ? "SUM" : "AVERAGE";
  return feature.pooling() == "mean" ? "AVERAGE" : absl::AsciiStrToUpper(feature.pooling());
}

}  // namespace

Fields::Fields(Layers& layers, const pb::DataConfig& data, int dim)
    : layers_(layers), data_(data), dim_(dim), labels_(LabelCount(data)) {
  for (const pb::SparseColumn& feature : data.sparse()) Add(feature);
  weights_ = Join(usual_.weights, others_.weights, "weights");
  if (dim > 0) vectors_ = Join(usual_.vectors, others_.vectors, "vectors");
}

void Fields::Add(const pb::SparseColumn& feature) {
  const pb::SparseColumn& owner = OwnerOfRows(data_, feature);
  const bool has_own_table = owner.has_dim() || owner.has_optimizer() || owner.has_frozen();
  const int dim = dim_ > 0 && owner.has_dim() ? owner.dim() : dim_;
  const std::string table = has_own_table ? "embedding." + owner.name() : "embedding";
  if (!layers_.Has(table)) layers_.Table(table, dim + labels_);
  const std::string keys =
      layers_.Feed(SparseFeed(feature.name()),
                   {.type = DataType::kInt64, .shape = {kUnknown}, .lod = {LodLevel()}});
  std::string rows = layers_.Lookup(table, keys);
  if (feature.weighted()) {
    const std::string values =
        layers_.Feed(ValuesFeed(feature.name()), {.shape = {kUnknown, 1}, .lod = {LodLevel()}});
    rows = layers_.ByRow("elementwise_mul", rows, values, "weighted." + keys);
  }
  const std::string pooled = layers_.Pool(rows, PoolType(feature), "pooled." + keys);
  Names pieces = dim > 0 ? layers_.SplitColumns(pooled, {dim, labels_}) : Names{pooled};
  if (dim > 0 && feature.interact()) own_pairs_.push_back(OwnPairs(rows, pieces[0], dim));
  if (dim != dim_) {
    const std::string projection = "projection." + owner.name();
    // This bound keeps a vector's numbers as large as they were.
    const float bound = std::sqrt(3 / static_cast<float>(dim));
    if (!layers_.Has(projection)) layers_.Parameter(projection, {dim, dim_}, bound);
    pieces[0] =
        layers_.Op("matmul_v2", {{"X", {pieces[0]}}, {"Y", {projection}}}, "projected." + keys);
  }
  Pieces& group = has_own_table || feature.weighted() || feature.has_pooling() ? others_ : usual_;
  group.vectors.push_back(pieces.front());
  group.weights.push_back(pieces.back());
}

// Twice the sum over a list's pairs is the square of its sum, less the sum of its squares.
std::string Fields::OwnPairs(const std::string& rows, const std::string& vector, int dim) {
  const std::string squares = layers_.Pool(layers_.Op("square", {{"X", {rows}}}, "squared." + rows),
                                           "SUM", "squares." + rows);
  const std::string twice =
      layers_.Op("elementwise_sub",
                 {{"X", {layers_.Op("square", {{"X", {vector}}}, "squared." + vector)}},
                  {"Y", {layers_.SplitColumns(squares, {dim, labels_})[0]}}},
                 "twice." + rows);
  return layers_.Op("scale", {{"X", {layers_.SumColumns(twice, "summed." + twice)}}},
                    "pairs." + rows, {{"scale", 0.5F}});
}

std::string Fields::Join(const Names& usual, Names others, const std::string& out) {
  if (others.empty()) return layers_.ConcatColumns(usual, out);
  if (!usual.empty()) others.insert(others.begin(), layers_.ConcatColumns(usual, "usual." + out));
  return layers_.ConcatColumns(others, out);
}

std::string Fields::Pairwise() {
  Names terms = own_pairs_;
  terms.push_back(layers_.Op("fm_pairwise", {{"X", {vectors_}}}, "pairwise",
                             {{"fields", data_.sparse_size()}}));
  return layers_.Sum(terms, "all_pairs");
}

std::string Fields::FirstOrder() {
  if (labels_ == 1) return layers_.SumColumns(weights_, "first_order");
  const std::string by_feature =
      layers_.Op("reshape2", {{"X", {weights_}}}, "by_feature.weights",
                 {{"shape", std::vector<int32_t>{0, data_.sparse_size(), labels_}}});
  return layers_.Op("reduce_sum", {{"X", {by_feature}}}, "first_order",
                    {{"dim", std::vector<int32_t>{1}}});
}

}  // namespace oarlock
