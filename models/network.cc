#include "models/network.h"

namespace oarlock {
namespace {

std::string HiddenLayer(Layers& layers, const pb::ModelConfig& model, const std::string& name,
                        const Names& inputs, int64_t width) {
  if (!model.batch_norm() && model.dropout() == 0)
    return layers.Dense(name, inputs, width, /*relu=*/true);
  const std::string linear =
      model.batch_norm() ? layers.BatchNorm(name + ".norm", layers.Product(name, inputs, width))
                         : layers.Affine(name, inputs, width, name + ".biased");
  // The result is always `name`, as the next layer's weights are named after it.
  if (model.dropout() == 0) return layers.Op("relu", {{"X", {linear}}}, name);
  return layers.Dropout(layers.Op("relu", {{"X", {linear}}}, name + ".whole"), model.dropout(),
                        name);
}

}  // namespace

Names HiddenLayers(Layers& layers, const pb::ModelConfig& model, const std::string& prefix,
                   Names inputs, const Widths& widths) {
  for (int i = 0; i < widths.size(); ++i) {
    inputs = {HiddenLayer(layers, model, Cat(prefix, i), inputs, widths[i])};
  }
  return inputs;
}

std::string Attend(Layers& layers, const std::string& name, const std::string& query,
                   const std::string& rows, const Widths& widths) {
  const std::string repeated =
      layers.Op("sequence_expand", {{"X", {query}}, {"Y", {rows}}}, name + ".query");
  const Slots both = {{"X", {repeated}}, {"Y", {rows}}};
  const std::string pairs = layers.ConcatColumns(
      {repeated, rows, layers.Op("elementwise_sub", both, name + ".difference"),
       layers.Op("elementwise_mul", both, name + ".agreement")},
      name + ".pairs");
  // Dropout and batch norm go by the rows of a batch, which these are not.
  const Names hidden = HiddenLayers(layers, pb::ModelConfig(), name + ".hidden", {pairs}, widths);
  // A softmax would cancel a bias.
  const std::string scores = layers.Product(name + ".score", hidden, 1);
  const std::string shares = layers.Op("sequence_softmax", {{"X", {scores}}}, name + ".shares");
  return layers.Pool(layers.ByRow("elementwise_mul", rows, shares, name + ".weighted"), "SUM",
                     name);
}

}  // namespace oarlock
