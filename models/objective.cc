#include "models/objective.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// The log of the sum of the exponentials, less the label's own output. Without their greatest, the
// outputs cannot overflow.
std::string ClassLosses(Layers& layers, const std::string& outputs, const std::string& one_hot,
                        const std::string& out) {
  const std::string greatest = layers.Op("reduce_max", {{"X", {outputs}}}, out + ".greatest",
                                         {{"dim", std::vector<int32_t>{1}}, {"keep_dim", true}});
  const std::string shifted = layers.ByRow("elementwise_sub", outputs, greatest, out + ".shifted");
  const std::string total =
      layers.SumColumns(layers.Op("exp", {{"X", {shifted}}}, out + ".odds"), out + ".total");
  const std::string own = layers.SumColumns(
      layers.Op("elementwise_mul", {{"X", {shifted}}, {"Y", {one_hot}}}, out + ".chosen"),
      out + ".own");
  return layers.Op("elementwise_sub",
                   {{"X", {layers.Op("log", {{"X", {total}}}, out + ".log")}}, {"Y", {own}}}, out);
}

std::string Losses(Layers& layers, pb::ObjectiveKind objective, const std::string& outputs,
                   const std::string& labels, const std::string& out) {
  if (objective == pb::OBJECTIVE_KIND_MULTICLASS) return ClassLosses(layers, outputs, labels, out);
  if (objective == pb::OBJECTIVE_KIND_BINARY)
    return layers.Op("sigmoid_cross_entropy_with_logits", {{"X", {outputs}}, {"Label", {labels}}},
                     out);
  const std::string errors =
      layers.Op("elementwise_sub", {{"X", {outputs}}, {"Y", {labels}}}, out + ".errors");
  return layers.Op("square", {{"X", {errors}}}, out);
}

const char* PredictionOp(pb::ObjectiveKind objective) {
  if (objective == pb::OBJECTIVE_KIND_MULTICLASS) return "softmax";
  // A scale of 1 only gives the output its name.
  return objective == pb::OBJECTIVE_KIND_BINARY ? "sigmoid" : "scale";
}

// 1 for each label that its row has, and 0 for the others.
std::string Presence(Layers& layers, const std::string& labels) {
  const std::string missing =
      layers.Op("fill_any_like", {{"X", {labels}}}, "missing.label", {{"value", kMissingLabel}});
  return layers.Op(
      "cast",
      {{"X", {layers.Op("greater_than", {{"X", {labels}}, {"Y", {missing}}}, "has.label")}}},
      "present.label",
      {{"in_dtype", static_cast<int32_t>(DataType::kBool)},
       {"out_dtype", static_cast<int32_t>(DataType::kFloat32)}});
}

// Joins what `of` makes from the columns of each run of labels that have one objective.
template <typename OfRun>
std::string JoinRuns(Layers& layers, size_t runs, const std::string& out, const OfRun& of) {
  if (runs == 1) return of(0, out);
  Names parts;
  for (size_t run = 0; run < runs; ++run) parts.push_back(of(run, Cat(out, run)));
  return layers.ConcatColumns(parts, out);
}

// A regression's output is its label less the mean, in standard deviations, so that neither the
// optimizers nor the first weights depend on the label's units.
class LabelUnits {
 public:
  LabelUnits(Layers& layers, const pb::DataConfig& data) : layers_(layers) {
    std::vector<float> means(data.label_mean_size(), 0);
    std::vector<float> stddevs(means.size(), 1);
    bool differs = false;
    for (int i = 0; i < data.label_mean_size(); ++i) {
      if (!IsRegression(data, i)) continue;
      means[i] = static_cast<float>(data.label_mean(i));
      stddevs[i] = static_cast<float>(data.label_stddev(i));
      differs |= means[i] != 0 || stddevs[i] != 1;
    }
    if (!differs) return;
    mean_ = layers.Constant("mean.label", means);
    stddev_ = layers.Constant("stddev.label", stddevs);
  }

  std::string Standardize(const std::string& labels) {
    if (mean_.empty()) return labels;
    return Apply("elementwise_div", Apply("elementwise_sub", labels, mean_, "centred.label"),
                 stddev_, "standard.label");
  }
  std::string Restore(const std::string& outputs) {
    if (mean_.empty()) return outputs;
    return Apply("elementwise_add", Apply("elementwise_mul", outputs, stddev_, "scaled.outputs"),
                 mean_, "restored.outputs");
  }

 private:
  std::string Apply(std::string_view type, const std::string& x, const std::string& y,
                    const std::string& out) {
    return layers_.Op(type, {{"X", {x}}, {"Y", {y}}}, out);
  }

  Layers& layers_;
  std::string mean_;  // Empty if nothing is to change.
  std::string stddev_;
};

}  // namespace

std::string PlusBaseRate(Layers& layers, const pb::DataConfig& data, const std::string& term,
                         std::optional<int> label) {
  constexpr double kLeastShare = 1e-6;
  std::vector<float> values;
  for (int i = 0; i < data.label_mean_size(); ++i) {
    if (label && i != *label && !IsMulticlass(data)) continue;
    const double share = std::clamp(data.label_mean(i), kLeastShare, 1 - kLeastShare);
    const double odds = IsMulticlass(data) ? share * data.classes_size() : share / (1 - share);
    values.push_back(IsRegression(data, i) ? 0 : static_cast<float>(std::log(odds)));
  }
  if (std::ranges::all_of(values, [](float value) { return std::abs(value) <= kLeastShare; }))
    return term;
  return layers.Op("elementwise_add",
                   {{"X", {term}}, {"Y", {layers.Constant("base_rate." + term, values)}}},
                   "based." + term);
}

Names PredictionAndLoss(Layers& layers, const pb::DataConfig& data, const std::string& outputs) {
  std::vector<int32_t> widths;
  std::vector<pb::ObjectiveKind> objectives;
  for (int label = 0; label < LabelCount(data); ++label) {
    if (widths.empty() || objectives.back() != ObjectiveOf(data, label)) {
      widths.push_back(0);
      objectives.push_back(ObjectiveOf(data, label));
    }
    ++widths.back();
  }
  const auto by_run = [&](const std::string& x) {
    return widths.size() == 1 ? Names{x} : layers.SplitColumns(x, widths);
  };
  const std::string fed = layers.Feed(kLabelFeed, {.shape = {kUnknown, PredictedCount(data)}});
  const std::string presence = data.partial_labels() ? Presence(layers, fed) : "";
  const auto where_present = [&](const std::string& x) {
    if (presence.empty()) return x;
    return layers.Op("elementwise_mul", {{"X", {x}}, {"Y", {presence}}}, "known." + x);
  };
  LabelUnits units(layers, data);
  const Names labels = by_run(units.Standardize(where_present(fed)));
  const Names parts = by_run(outputs);
  const std::string restored = units.Restore(outputs);
  const Names scores = restored == outputs ? parts : by_run(restored);
  std::string losses = where_present(
      JoinRuns(layers, widths.size(), "losses", [&](size_t run, const std::string& out) {
        return Losses(layers, objectives[run], parts[run], labels[run], out);
      }));
  if (data.has_weight()) {
    std::string weights = layers.Feed(kWeightFeed, {.shape = {kUnknown, 1}});
    if (data.weight_unit() != 1) {
      weights = layers.Op("scale", {{"X", {weights}}}, "scaled.weight",
                          {{"scale", static_cast<float>(1 / data.weight_unit())}});
    }
    losses = layers.ByRow("elementwise_mul", losses, weights, "weighted.losses");
  }
  const std::string prediction =
      JoinRuns(layers, widths.size(), std::string(kPredictionFetch),
               [&](size_t run, const std::string& out) {
                 return layers.Op(PredictionOp(objectives[run]), {{"X", {scores[run]}}}, out);
               });
  return {prediction, layers.Op("mean", {{"X", {losses}}}, std::string(kLossFetch))};
}

}  // namespace oarlock
