#include "models/zoo.h"

#include <absl/strings/str_join.h>

#include "models/conventions.h"
#include "models/fields.h"
#include "models/layers.h"
#include "models/network.h"
#include "models/objective.h"
#include "proto/features.h"

namespace oarlock {
namespace {

Names Joined(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// What a model starts from. Each part is absent when the data has no column of its kind.
struct Inputs {
  Names vectors;
  Names dense;
  Names terms;  // Of the logit: the first-order, pairwise and linear ones that the model uses.

  Names All() const { return Joined(vectors, dense); }
};

Inputs ReadInputs(Layers& layers, const pb::Job& job, FieldUses uses) {
  const pb::DataConfig& data = job.data();
  const int labels = PredictedCount(data);
  // It adds the same to every output, which changes the chance of no class.
  uses.pairwise &= !IsMulticlass(data);
  Inputs inputs;
  if (!data.sparse().empty()) {
    Fields fields(layers, job, uses);
    if (uses.vectors) inputs.vectors = {fields.vectors()};
    Names& terms = inputs.terms;
    if (uses.pairwise) terms.push_back(fields.Pairwise());
    if (uses.first_order) terms.push_back(fields.FirstOrder());
    if (terms.size() == 2 && labels > 1)
      terms = {layers.ByRow("elementwise_add", terms[1], terms[0], "two_orders")};
  }
  if (data.dense().empty()) return inputs;
  inputs.dense = {layers.Feed(kDenseFeed, {.shape = {kUnknown, DenseWidth(data)}})};
  if (!uses.first_order) return inputs;
  const std::string weights = layers.Parameter("linear.weight", {DenseWidth(data), labels}, 0);
  inputs.terms.push_back(layers.Op("matmul_v2", {{"X", inputs.dense}, {"Y", {weights}}}, "linear"));
  return inputs;
}

std::string PlusBias(Layers& layers, const pb::Job& job, const Inputs& inputs) {
  const std::string bias = layers.Parameter("bias", {PredictedCount(job.data())}, 0);
  const std::string terms = PlusBaseRate(layers, job.data(), layers.Sum(inputs.terms, "terms"));
  return layers.Op("elementwise_add", {{"X", {terms}}, {"Y", {bias}}}, "logit");
}

Names Hidden(Layers& layers, const pb::Job& job, const Names& inputs) {
  return HiddenLayers(layers, job.model(), "hidden", inputs, job.model().hidden());
}

std::string Output(Layers& layers, const pb::Job& job, const Names& inputs) {
  return PlusBaseRate(layers, job.data(),
                      layers.Dense("deep", inputs, PredictedCount(job.data()), /*relu=*/false));
}

std::string PlusNetwork(Layers& layers, const pb::Job& job, const Inputs& inputs) {
  const std::string deep = Output(layers, job, Hidden(layers, job, inputs.All()));
  return layers.Sum(Joined(inputs.terms, {deep}), "logit");
}

std::string DcnV2(Layers& layers, const pb::Job& job, const Inputs& inputs) {
  const std::string first = layers.ConcatColumns(inputs.All(), "inputs");
  std::string last = first;
  for (int i = 0; i < job.model().cross_layers(); ++i) {
    const std::string name = Cat("cross", i);
    const std::string factors =
        layers.Affine(name, {last}, layers.Columns(first), name + ".biased");
    const std::string crossed =
        layers.Op("elementwise_mul", {{"X", {factors}}, {"Y", {first}}}, name + ".crossed");
    last = layers.Sum({crossed, last}, name);
  }
  return Output(layers, job, Joined({last}, Hidden(layers, job, {first})));
}

std::string Dlrm(Layers& layers, const pb::Job& job, const Inputs& inputs) {
  const pb::ModelConfig& model = job.model();
  Names bottom;
  if (!inputs.dense.empty()) {
    Widths widths = model.bottom();
    widths.Add(model.embedding_dim());
    bottom = HiddenLayers(layers, model, "bottom", inputs.dense, widths);
  }
  // Dots alone learn slowly from small vectors, so the vectors stand in for a missing bottom.
  Names top = bottom.empty() ? inputs.vectors : bottom;
  const int fields = job.data().sparse_size() + static_cast<int>(bottom.size());
  if (fields > 1) {
    const std::string all =
        bottom.empty() ? top[0] : layers.ConcatColumns(Joined(inputs.vectors, bottom), "fields");
    top = Joined({layers.Op("pairwise_dots", {{"X", {all}}}, "dots", {{"fields", fields}})}, top);
  }
  return Output(layers, job, Hidden(layers, job, top));
}

std::string Mmoe(Layers& layers, const pb::Job& job, const Inputs& inputs) {
  const pb::ModelConfig& model = job.model();
  Names experts;
  for (int i = 0; i < model.experts(); ++i) {
    experts.push_back(
        HiddenLayers(layers, model, Cat("expert", i, ".hidden"), inputs.All(), model.hidden())[0]);
  }
  const std::string by_expert =
      layers.Op("reshape2", {{"X", {layers.ConcatColumns(experts, "experts")}}}, "by_expert",
                {{"shape", std::vector<int32_t>{0, model.experts(), -1}}});
  Names outputs;
  for (int label = 0; label < LabelCount(job.data()); ++label) {
    const std::string gate = Cat("gate", label);
    layers.Op("softmax", {{"X", {layers.Product(gate, inputs.All(), model.experts())}}}, gate);
    const std::string mixture =
        layers.Op("reduce_sum",
                  {{"X", {layers.ByRow("elementwise_mul", by_expert, gate, gate + ".weighted")}}},
                  Cat("mixture", label), {{"dim", std::vector<int32_t>{1}}});
    const std::string tower = Cat("tower", label);
    const Names hidden = HiddenLayers(layers, model, tower + ".hidden", {mixture}, model.towers());
    outputs.push_back(layers.Dense(
        tower, hidden, PredictedCount(job.data()) / LabelCount(job.data()), /*relu=*/false));
    outputs.back() = PlusBaseRate(layers, job.data(), outputs.back(), label);
  }
  return layers.ConcatColumns(outputs, "logit");
}

struct ModelType {
  FieldUses fields;
  // Returns [rows, labels].
  std::string (*outputs)(Layers&, const pb::Job&, const Inputs&);
  std::set<std::string> own_keys;
  bool has_hidden_layers = true;
};

StatusOr<const ModelType*> FindType(const std::string& name) {
  static const std::map<std::string, ModelType> types = {
      {"lr", {{.vectors = false, .first_order = true}, PlusBias, {}, false}},
      {"fm", {{.first_order = true, .pairwise = true}, PlusBias, {}, false}},
      {"dnn", {{}, PlusNetwork}},
      {"wide_deep", {{.first_order = true}, PlusNetwork}},
      {"deepfm", {{.first_order = true, .pairwise = true}, PlusNetwork}},
      {"dcn_v2", {{}, DcnV2, {"cross_layers"}}},
      {"dlrm", {{}, Dlrm, {"bottom"}}},
      {"din", {{.attention = true}, PlusNetwork, {"attention"}}},
      {"mmoe", {{}, Mmoe, {"experts", "towers"}}},
  };
  const auto found = types.find(name);
  if (found != types.end()) return &found->second;
  const auto key = [](std::string* text, const auto& entry) { *text += entry.first; };
  return Mistake("model.type must be one of ", absl::StrJoin(types, ", ", key), ", not ",
                 Quote(name));
}

}  // namespace

StatusOr<std::set<std::string>> NetworkKeys(const std::string& type) {
  OARLOCK_ASSIGN(const ModelType* found, FindType(type));
  std::set<std::string> keys = found->own_keys;
  if (found->fields.vectors) keys.insert({"input_dropout", "feature_dropout"});
  if (found->has_hidden_layers) keys.insert({"dropout", "batch_norm"});
  return keys;
}

bool HasHiddenLayers(const std::string& type) {
  const StatusOr<const ModelType*> found = FindType(type);
  return found.ok() && (*found)->has_hidden_layers;
}

StatusOr<pb::Model> BuildModel(const OpRegistry& registry, const pb::Job& job) {
  OARLOCK_ASSIGN(const ModelType* type, FindType(job.model().type()));
  const auto is_history = [&](const auto& feature) { return IsHistory(job.data(), feature); };
  if (type->fields.attention && std::ranges::none_of(job.data().sparse(), is_history)) {
    return Mistake(
        "model.type ", job.model().type(),
        " needs a list in data.sparse that shares the rows of a feature with one value, ",
        "as in [item, {name: history, split: \"|\", share: item}]. If the format makes ",
        "item a list too, give it max_length: 1");
  }
  if (IsMulticlass(job.data()) && type->fields.pairwise && !type->has_hidden_layers) {
    return Mistake("model.type ", job.model().type(), " has one pairwise term for all classes, so ",
                   "it cannot tell them apart; choose deepfm or lr");
  }
  Layers layers(registry, job.train().seed());
  const std::string outputs = type->outputs(layers, job, ReadInputs(layers, job, type->fields));
  return layers.Finish(PredictionAndLoss(layers, job.data(), outputs));
}

}  // namespace oarlock
