#include "kernels/ops/math.h"

#include <limits>

#include "kernels/ops/shape_checks.h"

namespace oarlock {
namespace {

OpDef Unary(const char* type, const char* doc, std::vector<std::string> gradient_reads,
            std::vector<AttrDef> attrs = {}) {
  return {.type = type,
          .doc = doc,
          .inputs = {{"X"}},
          .outputs = {{"Out"}},
          .attrs = std::move(attrs),
          .infer = LikeFirstInput,
          .gradient = {.of = {"X"}, .reads = std::move(gradient_reads)}};
}

Status InferLogLoss(const OpContext& op) {
  OARLOCK_TRY(RequireSame(op.In(LogLossOp::kPredicted), op.In(LogLossOp::kLabels)));
  return LikeFirstInput(op);
}

Status InferComparison(const OpContext& op) {
  OARLOCK_TRY(RequireRank(op.In(0), 2, "X"));
  OARLOCK_TRY(RequireSame(op.In(0), op.In(1)));
  op.Out().ShapeLike(op.In(0));
  if (op.Out().shape[1] != kUnknown) op.Out().shape[1] *= 4;
  return OkStatus();
}

Status InferMultiplyAdd(const OpContext& op) {
  OARLOCK_TRY(RequireSame(op.In(0), op.In(1)));
  OARLOCK_TRY(RequireSame(op.In(0), op.In(2)));
  return LikeFirstInput(op);
}

Status InferSgd(const OpContext& op) {
  OARLOCK_TRY(RequireSame(op.In(SgdOp::kParam), op.In(SgdOp::kGrad)));
  OARLOCK_TRY(RequireScalar(op.In(SgdOp::kLearningRate), "LearningRate"));
  return LikeFirstInput(op);
}

}  // namespace

void AddMathOps(OpRegistry& registry) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  registry.Add(Unary("tanh", "The hyperbolic tangent of X.", {"Out"}));
  registry.Add(Unary("exp", "e to the power of X.", {"Out"}));
  registry.Add(Unary("log", "The natural logarithm of X.", {"X"}));
  registry.Add(Unary("sqrt", "The square root of X.", {"Out"}));
  registry.Add(Unary("square", "X * X.", {"X"}));
  registry.Add(Unary("abs", "X without its sign.", {"X"}));
  registry.Add(Unary("scale", "X * scale + bias or, without bias_after_scale, (X + bias) * scale.",
                     {}, {{"scale", 1.0F}, {"bias", 0.0F}, {"bias_after_scale", true}}));
  registry.Add(Unary("clip", "X, held between `min` and `max`.", {"X"},
                     {{"min", -kLargest}, {"max", kLargest}}));
  registry.Add({.type = "fused_comparison",
                .doc = "The columns of matrices X, Y, X - Y and X * Y, joined.",
                .inputs = {{"X"}, {"Y"}},
                .outputs = {{"Out"}},
                .infer = InferComparison,
                .gradient = {.of = {"X", "Y"}, .reads = {"X", "Y"}}});
  registry.Add({.type = "fused_multiply_add",
                .doc = "X * Y + Z, which all have one shape.",
                .inputs = {{"X"}, {"Y"}, {"Z"}},
                .outputs = {{"Out"}},
                .infer = InferMultiplyAdd,
                .gradient = {.of = {"X", "Y", "Z"}, .reads = {"X", "Y"}}});
  registry.Add({.type = "log_loss",
                .doc =
                    "The log loss of each Predicted probability, with `epsilon` added under both "
                    "logarithms.",
                .inputs = {{"Predicted"}, {"Labels"}},
                .outputs = {{"Loss"}},
                .attrs = {{"epsilon", 1e-4F}},
                .infer = InferLogLoss,
                .gradient = {.of = {"Predicted"}, .reads = {"Predicted", "Labels"}}});
  registry.Add(
      {.type = "sgd",
       .doc = "Param - LearningRate * Grad. A job has its own optimizers, and ignores this.",
       .inputs = {{"Param"}, {"Grad"}, {"LearningRate"}},
       .outputs = {{"ParamOut"}},
       .infer = InferSgd});
}

}  // namespace oarlock
