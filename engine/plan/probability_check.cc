#include "engine/plan/probability_check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <set>

namespace oarlock {
namespace {

struct Bounds {
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();
};

Bounds Plus(Bounds a, Bounds b) { return {a.least + b.least, a.most + b.most}; }
Bounds Either(Bounds a, Bounds b) { return {std::min(a.least, b.least), std::max(a.most, b.most)}; }

Bounds Times(Bounds a, Bounds b) {
  if (!std::isfinite(a.least + a.most + b.least + b.most)) return {};
  const auto [least, most] =
      std::minmax({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
  return {least, most};
}

// Of the op's output `Out`.
Bounds BoundsOf(const pb::OpDesc& op, const std::map<std::string, Bounds>& known) {
  static const std::set<std::string> moves = {"assign",      "concat",          "reshape2",
                                              "split",       "squeeze2",        "select_columns",
                                              "unsqueeze2",  "transpose2",      "reduce_max",
                                              "reduce_mean", "elementwise_max", "elementwise_min"};
  const std::string& type = op.type();
  const auto exactly = [&](const char* attr, float fallback) {
    const double value = AttrOr(op, attr, fallback);
    return Bounds{value, value};
  };
  if (type == "sigmoid" || type == "softmax") return {0, 1};
  if (type == "tanh") return {-1, 1};
  if (type == "fill_constant") return exactly("value", 0);
  if (type == "clip") return {AttrOr(op, "min", -HUGE_VALF), AttrOr(op, "max", HUGE_VALF)};

  std::vector<Bounds> inputs;
  for (const char* slot : {"X", "Y"}) {
    for (const std::string& name : Arguments(op, slot))
      inputs.push_back(known.contains(name) ? known.at(name) : Bounds());
  }
  if (inputs.empty()) return {};
  const auto fold = [&](Bounds (*combine)(Bounds, Bounds)) {
    return std::accumulate(inputs.begin() + 1, inputs.end(), inputs[0], combine);
  };
  if (moves.contains(type)) return fold(Either);
  if (type == "elementwise_add" || type == "sum") return fold(Plus);
  if (type == "elementwise_mul") return fold(Times);
  if (type == "elementwise_sub") return Plus(inputs[0], Times(inputs.back(), {-1, -1}));
  if (type != "scale") return {};
  const Bounds scale = exactly("scale", 1);
  const Bounds bias = exactly("bias", 0);
  return AttrOr(op, "bias_after_scale", true) ? Plus(Times(inputs[0], scale), bias)
                                              : Times(Plus(inputs[0], bias), scale);
}

}  // namespace

bool IsProbability(const pb::BlockDesc& block, const std::string& name) {
  constexpr double kRounding = 1e-6;  // As floats, 0.1 and 0.9 need not add up to 1.
  std::map<std::string, Bounds> known;
  for (const pb::OpDesc& op : block.ops()) {
    const Bounds bounds = BoundsOf(op, known);
    for (const std::string& output : OutputNames(op)) known.erase(output);
    for (const std::string& output : Arguments(op, "Out")) known[output] = bounds;
  }
  return known[name].least >= -kRounding && known[name].most <= 1 + kRounding;
}

}  // namespace oarlock
