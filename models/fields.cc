#include "models/fields.h"

#include <algorithm>
#include <cmath>

#include "models/conventions.h"
#include "models/network.h"
#include "proto/features.h"

namespace oarlock {
namespace {

std::string PoolType(const pb::SparseColumn& feature) {
  const pb::Pooling pooling = PoolingOf(feature);
  // The op's other names are those of the enum.
  if (pooling == pb::POOLING_MEAN) return "AVERAGE";
  return pb::Pooling_Name(pooling).substr(std::size("POOLING"));
}

bool HasOwnTable(const pb::SparseColumn& owner) {
  return owner.has_dim() || owner.has_optimizer() || owner.has_frozen();
}

bool HasOneValue(const pb::SparseColumn& feature) {
  return !IsList(feature) || feature.max_length() == 1;
}

}  // namespace

bool IsHistory(const pb::DataConfig& data, const pb::SparseColumn& feature) {
  return !HasOneValue(feature) && HasOneValue(OwnerOfRows(data, feature));
}

Fields::Fields(Layers& layers, const pb::Job& job, FieldUses uses)
    : layers_(layers),
      data_(job.data()),
      model_(job.model()),
      uses_(uses),
      dim_(uses.vectors ? model_.embedding_dim() : 0),
      labels_(uses.first_order ? PredictedCount(data_) : 0) {
  for (const pb::SparseColumn& feature : data_.sparse()) {
    if (uses.attention && IsHistory(data_, feature))
      attended_.insert({feature.name(), feature.share()});
  }
  for (const pb::SparseColumn& feature : data_.sparse()) Add(feature);
  if (uses.first_order) weights_ = Join(usual_.weights, others_.weights, "weights");
  if (!uses.vectors) return;
  const bool drops_numbers = model_.input_dropout() > 0;
  const bool drops_vectors = model_.feature_dropout() > 0;
  // The result is always "vectors", as the next layer's weights are named after it.
  vectors_ = Join(usual_.vectors, others_.vectors,
                  drops_numbers || drops_vectors ? "whole.vectors" : "vectors");
  if (drops_vectors) {
    vectors_ = layers.Dropout(vectors_, model_.feature_dropout(),
                              drops_numbers ? "kept.vectors" : "vectors", dim_);
  }
  if (drops_numbers) vectors_ = layers.Dropout(vectors_, model_.input_dropout(), "vectors");
}

int Fields::DimOf(const pb::SparseColumn& owner) const {
  return uses_.vectors && owner.has_dim() ? owner.dim() : dim_;
}

std::string Fields::Rows(const pb::SparseColumn& feature) {
  const pb::SparseColumn& owner = OwnerOfRows(data_, feature);
  const std::string table = HasOwnTable(owner) ? "embedding." + owner.name() : "embedding";
  if (!layers_.Has(table)) layers_.Table(table, DimOf(owner) + labels_);
  const std::string keys =
      layers_.Feed(SparseFeed(feature.name()),
                   {.type = DataType::kInt64, .shape = {kUnknown}, .lod = {LodLevel()}});
  std::string rows = layers_.Lookup(table, keys);
  if (!feature.weighted()) return rows;
  const std::string values =
      layers_.Feed(ValuesFeed(feature.name()), {.shape = {kUnknown, 1}, .lod = {LodLevel()}});
  return layers_.ByRow("elementwise_mul", rows, values, "weighted." + keys);
}

const Fields::Looked& Fields::Look(const pb::SparseColumn& feature) {
  const auto [entry, is_new] = looked_.try_emplace(feature.name());
  Looked& looked = entry->second;
  if (!is_new) return looked;
  looked.rows = Rows(feature);
  if (uses_.attention && IsHistory(data_, feature)) {
    looked.pooled =
        Attend(layers_, "attention." + feature.name(), Look(OwnerOfRows(data_, feature)).pooled,
               looked.rows, model_.attention());
  } else {
    looked.pooled =
        layers_.Pool(looked.rows, PoolType(feature), "pooled." + SparseFeed(feature.name()));
  }
  return looked;
}

void Fields::Add(const pb::SparseColumn& feature) {
  const pb::SparseColumn& owner = OwnerOfRows(data_, feature);
  const int dim = DimOf(owner);
  const auto& [rows, pooled] = Look(feature);
  Names pieces =
      dim > 0 && labels_ > 0 ? layers_.SplitColumns(pooled, {dim, labels_}) : Names{pooled};
  if (uses_.pairwise && feature.interact()) own_pairs_.push_back(OwnPairs(rows, pieces[0], dim));
  if (dim != dim_) {
    const std::string projection = "projection." + owner.name();
    // This bound keeps a vector's numbers as large as they were.
    const float bound = std::sqrt(3 / static_cast<float>(dim));
    if (!layers_.Has(projection)) layers_.Parameter(projection, {dim, dim_}, bound);
    pieces[0] = layers_.Op("matmul_v2", {{"X", {pieces[0]}}, {"Y", {projection}}},
                           "projected." + SparseFeed(feature.name()));
  }
  const bool has_own_ops = HasOwnTable(owner) || feature.weighted() ||
                           PoolingOf(feature) != pb::POOLING_MEAN ||
                           attended_.contains(feature.name());
  Pieces& group = has_own_ops ? others_ : usual_;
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
