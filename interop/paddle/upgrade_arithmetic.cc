// Rules for activations, broadcasts and constants.
#include <cmath>
#include <limits>

#include <absl/strings/numbers.h>

#include "interop/paddle/upgrade_step.h"

namespace oarlock::upgrade {
namespace {

constexpr auto kFloat32 = static_cast<int32_t>(DataType::kFloat32);

Status Relu6(Step& step) {
  OARLOCK_ASSIGN(const float threshold, step.Attr("threshold", 6.0F));
  step.Become("clip", {{"min", 0.0F}, {"max", threshold}});
  return OkStatus();
}

Status HardSigmoid(Step& step) {
  OARLOCK_ASSIGN(const float slope, step.Attr("slope", 0.2F));
  OARLOCK_ASSIGN(const float offset, step.Attr("offset", 0.5F));
  step.Become("scale", {{"scale", slope}, {"bias", offset}});
  return step.Then("clip", {}, {{"min", 0.0F}, {"max", 1.0F}});
}

Status HardSwish(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const float threshold, step.Attr("threshold", 6.0F));
  OARLOCK_ASSIGN(const float scale, step.Attr("scale", 6.0F));
  OARLOCK_ASSIGN(const float offset, step.Attr("offset", 3.0F));
  if (!(scale > 0)) return Mistake("`scale` must be above 0");
  step.Become("scale", {{"scale", 1 / scale}, {"bias", offset}, {"bias_after_scale", false}});
  OARLOCK_TRY(step.Then("clip", {}, {{"min", 0.0F}, {"max", threshold / scale}}));
  return step.Then("elementwise_mul", {{"Y", {x.name}}});
}

Status Swish(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const float beta, step.Attr("beta", 1.0F));
  if (beta == 1) {
    step.Become("sigmoid");
  } else {
    step.Become("scale", {{"scale", beta}});
    OARLOCK_TRY(step.Then("sigmoid"));
  }
  return step.Then("elementwise_mul", {{"Y", {x.name}}});
}

Status LeakyRelu(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const float alpha, step.Attr("alpha", 0.02F));
  step.Become("scale", {{"scale", alpha}});
  return step.Then(alpha <= 1 ? "elementwise_max" : "elementwise_min", {{"Y", {x.name}}});
}

// Whether X must repeat to fit Y, and Y need not repeat.
bool RepeatsX(const Shape& x, const Shape& y) {
  if (x.size() != y.size()) return x.size() < y.size();
  bool repeats = false;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    if (y[axis] == 1 && x[axis] != 1) return false;
    repeats |= x[axis] == 1 && y[axis] != 1;
  }
  return repeats;
}

// The registry's ops repeat only Y.
Status Elementwise(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const Operand y, step.In("Y"));
  if (!RepeatsX(x.like.shape, y.like.shape)) return OkStatus();
  if (step.op().type() != "elementwise_sub" && step.op().type() != "elementwise_div") {
    SetInput(step.op(), "X", {y.name});
    SetInput(step.op(), "Y", {x.name});
    return OkStatus();
  }
  OARLOCK_ASSIGN(const int32_t axis, step.Attr("axis", -1));
  OARLOCK_ASSIGN(const std::string zeros, step.Compute("fill_any_like", {{"X", {y.name}}}));
  OARLOCK_ASSIGN(
      const std::string repeated,
      step.Compute("elementwise_add", {{"X", {zeros}}, {"Y", {x.name}}}, {{"axis", axis}}));
  SetInput(step.op(), "X", {repeated});
  SetAttr(step.op(), "axis", -1);
  return OkStatus();
}

// Paddle prefers `str_value` to `value`.
Status FillConstant(Step& step) {
  OARLOCK_ASSIGN(const std::string text, step.Attr("str_value", std::string()));
  OARLOCK_ASSIGN(const int32_t type, step.Attr("dtype", kFloat32));
  if (text.empty()) return OkStatus();
  double value = 0;
  const bool fits = absl::SimpleAtod(text, &value) &&
                    (std::isinf(value) || std::abs(value) <= std::numeric_limits<float>::max());
  if (!fits || (type != kFloat32 && static_cast<float>(value) != value)) {
    return Mistake("`str_value` must be a number that fp32 can hold, not ", Quote(text));
  }
  SetAttr(step.op(), "value", static_cast<float>(value));
  return OkStatus();
}

Status FillAnyLike(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(int32_t type, step.Attr("dtype", kFloat32));
  if (type == -1) type = static_cast<int32_t>(x.like.type);
  return type == kFloat32 ? OkStatus() : step.Then("cast", {}, {{"out_dtype", type}});
}

Status AssignValue(Step& step) {
  for (const char* name : {"int32_values", "bool_values"}) {
    OARLOCK_ASSIGN(const Ints values, step.Attr(name, Ints()));
    if (values.empty()) continue;
    SetAttr(step.op(), "int64_values", std::vector<int64_t>(values.begin(), values.end()));
  }
  return OkStatus();
}

}  // namespace

Rules ArithmeticRules() {
  return {{"relu6", Relu6},
          {"hard_sigmoid", HardSigmoid},
          {"hard_swish", HardSwish},
          {"swish", Swish},
          {"silu", Swish},
          {"leaky_relu", LeakyRelu},
          {"elementwise_add", Elementwise},
          {"elementwise_sub", Elementwise},
          {"elementwise_mul", Elementwise},
          {"elementwise_div", Elementwise},
          {"elementwise_max", Elementwise},
          {"elementwise_min", Elementwise},
          {"fill_constant", FillConstant},
          {"fill_constant_batch_size_like", FillConstant},
          {"fill_any_like", FillAnyLike},
          {"assign_value", AssignValue}};
}

}  // namespace oarlock::upgrade
