#include "models/objective.h"

#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

std::string Losses(Layers& layers, const Objective& objective, const std::string& outputs,
                   const std::string& labels, const std::string& out) {
  const Slots compared = {{"X", {outputs}}, {objective.label_slot, {labels}}};
  if (objective.loss_op == nullptr) return layers.Op(objective.comparison_op, compared, out);
  const std::string errors = layers.Op(objective.comparison_op, compared, out + ".errors");
  return layers.Op(objective.loss_op, {{"X", {errors}}}, out);
}

// Joins what `of` makes from the columns of each run of labels that have one objective.
template <typename OfRun>
std::string JoinRuns(Layers& layers, size_t runs, const std::string& out, const OfRun& of) {
  if (runs == 1) return of(0, out);
  Names parts;
  for (size_t run = 0; run < runs; ++run) parts.push_back(of(run, Cat(out, run)));
  return layers.ConcatColumns(parts, out);
}

}  // namespace

Names PredictionAndLoss(Layers& layers, const pb::DataConfig& data, const std::string& outputs) {
  std::vector<int32_t> widths;
  std::vector<const Objective*> objectives;
  for (int label = 0; label < LabelCount(data); ++label) {
    if (widths.empty() || objectives.back() != &ObjectiveOf(data, label)) {
      widths.push_back(0);
      objectives.push_back(&ObjectiveOf(data, label));
    }
    ++widths.back();
  }
  const auto by_run = [&](const std::string& x) {
    return widths.size() == 1 ? Names{x} : layers.SplitColumns(x, widths);
  };
  const Names labels = by_run(layers.Feed(kLabelFeed, {.shape = {kUnknown, LabelCount(data)}}));
  const Names parts = by_run(outputs);
  std::string losses =
      JoinRuns(layers, widths.size(), "losses", [&](size_t run, const std::string& out) {
        return Losses(layers, *objectives[run], parts[run], labels[run], out);
      });
  if (data.has_weight()) {
    losses = layers.ByRow("elementwise_mul", losses,
                          layers.Feed(kWeightFeed, {.shape = {kUnknown, 1}}), "weighted.losses");
  }
  const std::string prediction =
      JoinRuns(layers, widths.size(), std::string(kPredictionFetch),
               [&](size_t run, const std::string& out) {
                 return layers.Op(objectives[run]->prediction_op, {{"X", {parts[run]}}}, out);
               });
  return {prediction, layers.Op("mean", {{"X", {losses}}}, std::string(kLossFetch))};
}

}  // namespace oarlock
