#include "models/zoo.h"

#include <absl/strings/str_join.h>

#include "models/conventions.h"
#include "models/fields.h"
#include "models/layers.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// The terms that the models share. Each may be absent when the data has no column of its kind.
class Terms {
 public:
  Terms(Layers& layers, const pb::DataConfig& data, int dim)
      : layers_(layers), labels_(LabelCount(data)) {
    if (!data.sparse().empty()) {
      Fields fields(layers, data, dim);
      if (dim > 0) network_inputs_.push_back(fields.vectors());
      const Names pairwise = dim > 0 ? Names{fields.Pairwise()} : Names();
      terms_ = {fields.FirstOrder()};
      if (labels_ == 1) {
        terms_.insert(terms_.begin(), pairwise.begin(), pairwise.end());
      } else if (dim > 0) {
        terms_ = {layers.ByRow("elementwise_add", terms_[0], pairwise[0], "two_orders")};
      }
    }
    if (data.dense().empty()) return;
    const std::string dense = layers.Feed(kDenseFeed, {.shape = {kUnknown, DenseWidth(data)}});
    const std::string weights = layers.Parameter("linear.weight", {DenseWidth(data), labels_}, 0);
    terms_.push_back(layers.Op("matmul_v2", {{"X", {dense}}, {"Y", {weights}}}, "linear"));
    network_inputs_.push_back(dense);
  }

  std::string WithBias() {
    const std::string bias = layers_.Parameter("bias", {labels_}, 0);
    return layers_.Op("elementwise_add", {{"X", {layers_.Sum(terms_, "terms")}}, {"Y", {bias}}},
                      "logit");
  }

  std::string WithNetwork(const pb::ModelConfig& model) {
    Names inputs = network_inputs_;
    for (int i = 0; i < model.hidden_size(); ++i) {
      inputs = {layers_.Dense(Cat("hidden", i), inputs, model.hidden(i), /*relu=*/true)};
    }
    terms_.push_back(layers_.Dense("deep", inputs, labels_, /*relu=*/false));
    return layers_.Sum(terms_, "logit");
  }

 private:
  Layers& layers_;
  int labels_;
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
  const std::string label = layers.Feed(kLabelFeed, {.shape = {kUnknown, LabelCount(job.data())}});
  std::string losses = layers.Op("sigmoid_cross_entropy_with_logits",
                                 {{"X", {logit}}, {"Label", {label}}}, "losses");
  if (job.data().has_weight()) {
    losses = layers.ByRow("elementwise_mul", losses,
                          layers.Feed(kWeightFeed, {.shape = {kUnknown, 1}}), "weighted.losses");
  }
  return layers.Finish({layers.Op("sigmoid", {{"X", {logit}}}, std::string(kPredictionFetch)),
                        layers.Op("mean", {{"X", {losses}}}, std::string(kLossFetch))});
}

}  // namespace oarlock
