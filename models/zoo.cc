#include "models/zoo.h"

#include <absl/strings/str_join.h>

#include "models/conventions.h"
#include "models/layers.h"

namespace oarlock {
namespace {

// The terms that the models share. Each may be absent when the data has no column of its kind.
class Terms {
 public:
  // A key's row is a vector of `dim` numbers, then a first-order weight.
  Terms(Layers& layers, const pb::DataConfig& data, int dim) : layers_(layers) {
    if (!data.sparse().empty()) AddSparse(data, dim);
    if (data.dense().empty()) return;
    const std::string dense = layers.Feed(kDenseFeed, {.shape = {kUnknown, data.dense_size()}});
    const std::string weights = layers.Parameter("linear.weight", {data.dense_size(), 1}, 0);
    terms_.push_back(layers.Op("matmul_v2", {{"X", {dense}}, {"Y", {weights}}}, "linear"));
    network_inputs_.push_back(dense);
  }

  std::string WithBias() {
    const std::string bias = layers_.Parameter("bias", {1}, 0);
    return layers_.Op("elementwise_add", {{"X", {layers_.Sum(terms_, "terms")}}, {"Y", {bias}}},
                      "logit");
  }

  std::string WithNetwork(const pb::ModelConfig& model) {
    Names inputs = network_inputs_;
    for (int i = 0; i < model.hidden_size(); ++i) {
      inputs = {layers_.Dense(Cat("hidden", i), inputs, model.hidden(i), /*relu=*/true)};
    }
    terms_.push_back(layers_.Dense("deep", inputs, 1, /*relu=*/false));
    return layers_.Sum(terms_, "logit");
  }

 private:
  void AddSparse(const pb::DataConfig& data, int dim) {
    const std::string table = layers_.Table("embedding", dim + 1);
    const Tensor keys{.type = DataType::kInt64, .shape = {kUnknown}, .lod = {LodLevel()}};
    Names vectors;
    Names weights;
    for (const pb::SparseColumn& column : data.sparse()) {
      const std::string row = layers_.Embed(table, layers_.Feed(SparseFeed(column.name()), keys));
      const Names pieces = dim > 0 ? layers_.SplitColumns(row, {dim, 1}) : Names{row};
      vectors.push_back(pieces.front());
      weights.push_back(pieces.back());
    }
    const std::string all_weights = layers_.ConcatColumns(weights, "weights");
    if (dim > 0) {
      network_inputs_.push_back(layers_.ConcatColumns(vectors, "vectors"));
      terms_.push_back(layers_.Op("fm_pairwise", {{"X", {network_inputs_.back()}}}, "pairwise",
                                  {{"fields", data.sparse_size()}}));
    }
    terms_.push_back(layers_.Op("reduce_sum", {{"X", {all_weights}}}, "first_order",
                                {{"dim", std::vector<int32_t>{1}}, {"keep_dim", true}}));
  }

  Layers& layers_;
  Names terms_;
  Names network_inputs_;
};

// Returns the logit.
using Builder = std::string (*)(Layers&, const pb::Job&);

std::string Lr(Layers& layers, const pb::Job& job) {
  return Terms(layers, job.data(), 0).WithBias();
}

std::string Fm(Layers& layers, const pb::Job& job) {
  return Terms(layers, job.data(), job.model().embedding_dim()).WithBias();
}

std::string DeepFm(Layers& layers, const pb::Job& job) {
  return Terms(layers, job.data(), job.model().embedding_dim()).WithNetwork(job.model());
}

}  // namespace

StatusOr<pb::Model> BuildModel(const OpRegistry& registry, const pb::Job& job) {
  const std::map<std::string, Builder> builders = {{"lr", Lr}, {"fm", Fm}, {"deepfm", DeepFm}};
  const auto builder = builders.find(job.model().type());
  if (builder == builders.end()) {
    const auto name = [](std::string* text, const auto& entry) { *text += entry.first; };
    return Mistake("model.type must be one of ", absl::StrJoin(builders, ", ", name), ", not ",
                   Quote(job.model().type()));
  }
  Layers layers(registry, job.train().seed());
  const std::string logit = builder->second(layers, job);
  const std::string label = layers.Feed(kLabelFeed, {.shape = {kUnknown, 1}});
  const std::string losses = layers.Op("sigmoid_cross_entropy_with_logits",
                                       {{"X", {logit}}, {"Label", {label}}}, "losses");
  return layers.Finish({layers.Op("sigmoid", {{"X", {logit}}}, std::string(kPredictionFetch)),
                        layers.Op("mean", {{"X", {losses}}}, std::string(kLossFetch))});
}

}  // namespace oarlock
