#include "kernels/ops/elementwise.h"

#include <algorithm>

namespace oarlock {
namespace {

// The axes of X that Y covers with more than a repeated element, as [begin, end).
std::pair<size_t, size_t> CoveredAxes(const Shape& y, size_t first) {
  size_t begin = 0;
  size_t end = y.size();
  while (end > 0 && y[end - 1] == 1) --end;
  while (begin < end && y[begin] == 1) ++begin;
  return {first + begin, first + end};
}

// The axis of X at which Y's axes start.
int64_t FirstAxis(const OpContext& op, const Tensor& x) {
  const int32_t axis = op.Attr<int32_t>(ElementwiseOp::kAxis);
  return axis == -1 ? std::ssize(x.shape) - std::ssize(op.In(ElementwiseOp::kY).shape) : axis;
}

Status InferElementwise(const OpContext& op) {
  const Tensor& x = op.In(ElementwiseOp::kX);
  const Tensor& y = op.In(ElementwiseOp::kY);
  const int64_t first = FirstAxis(op, x);
  bool fits = first >= 0 && first + std::ssize(y.shape) <= std::ssize(x.shape);
  const auto [begin, end] = CoveredAxes(y.shape, fits ? first : 0);
  for (size_t axis = begin; fits && axis < end; ++axis) {
    fits = Agree(x.shape[axis], y.shape[axis - first]);
  }
  if (!fits) return Mismatch(x, y, "Y must match a run of X's axes, but for 1s at its ends");
  op.Out().ShapeLike(x);
  if (x.lod.empty() && first == 0 && !y.lod.empty() && x.shape[0] == y.shape[0])
    op.Out().lod = y.lod;
  return OkStatus();
}

Status InferSum(const OpContext& op) {
  const Tensor& first = op.In(0);
  const bool selected = first.kind == VarKind::kSelectedRows;
  Tensor& out = op.Out();
  out.ShapeLike(first);
  for (const Tensor* x : op.Ins(0).subspan(1)) {
    if (x->kind != first.kind) return Mistake("it cannot mix tensors and selected rows");
    if (!selected) {
      if (!Agree(x->shape, first.shape)) return Mismatch(first, *x, "all must be the same");
    } else if (x->shape[1] != first.shape[1] || !Agree(x->height, first.height)) {
      return Mismatch(first, *x, "all must be rows of one matrix");
    } else if (out.shape[0] != kUnknown) {
      out.shape[0] = x->shape[0] == kUnknown ? kUnknown : out.shape[0] + x->shape[0];
    }
  }
  return OkStatus();
}

// The summed axes, as [begin, end).
std::pair<size_t, size_t> SummedAxes(const OpContext& op) {
  const Tensor& x = op.In(0);
  const auto& dims = op.Attr<std::vector<int32_t>>(ReduceSumOp::kDim);
  if (dims.empty() || op.Attr<bool>(ReduceSumOp::kReduceAll)) return {0, x.shape.size()};
  return {AxisOf(x, dims[0]), AxisOf(x, dims[0]) + dims.size()};
}

Status InferReduceSum(const OpContext& op) {
  const Tensor& x = op.In(0);
  const auto& dims = op.Attr<std::vector<int32_t>>(ReduceSumOp::kDim);
  for (size_t i = 0; i < dims.size(); ++i) {
    OARLOCK_TRY(RequireAxis(x, dims[i]));
    if (AxisOf(x, dims[i]) != AxisOf(x, dims[0]) + i) {
      return Mistake("`dim` must list neighbouring axes in rising order");
    }
  }
  const auto [begin, end] = SummedAxes(op);
  Shape shape;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    const bool summed = axis >= begin && axis < end;
    if (!summed || op.Attr<bool>(ReduceSumOp::kKeepDim))
      shape.push_back(summed ? 1 : x.shape[axis]);
  }
  op.Out().SetFloats(shape.empty() ? Shape{1} : shape);
  if (begin > 0) op.Out().lod = x.lod;
  return OkStatus();
}

Status InferMean(const OpContext& op) {
  op.Out().SetFloats({1});
  return OkStatus();
}

Status InferCrossEntropy(const OpContext& op) {
  if (!Agree(op.In(0).shape, op.In(1).shape)) {
    return Mismatch(op.In(0), op.In(1), "X and Label must be the same");
  }
  return LikeFirstInput(op);
}

OpDef Reduction(const char* type, const char* doc, std::vector<std::string> gradient_reads) {
  return {.type = type,
          .doc = doc,
          .inputs = {{"X"}},
          .outputs = {{"Out"}},
          .attrs = {{"dim", std::vector<int32_t>{0}}, {"keep_dim", false}, {"reduce_all", false}},
          .infer = InferReduceSum,
          .gradient = {.of = {"X"}, .reads = std::move(gradient_reads)},
          .couples_rows = [](const OpContext& op) { return SummedAxes(op).first == 0; }};
}

}  // namespace

Folded ElementwiseOp::Fold(const OpContext& op) {
  const Tensor& x = op.def->forward != nullptr ? op.OutGrad() : op.In(kX);
  const auto [begin, end] = CoveredAxes(op.In(kY).shape, FirstAxis(op, x));
  return Folded::Of(x.shape, begin, end);
}

Folded ReduceSumOp::Fold(const OpContext& op) {
  const auto [begin, end] = SummedAxes(op);
  return Folded::Of(op.In(0).shape, begin, end);
}

void AddElementwiseOps(OpRegistry& registry) {
  for (const auto& [name, result] : {std::pair<std::string, const char*>{"add", "X + Y"},
                                     {"sub", "X - Y"},
                                     {"mul", "X * Y"},
                                     {"div", "X / Y"},
                                     {"max", "The greater of X and Y"},
                                     {"min", "The lesser of X and Y"}}) {
    registry.Add({.type = "elementwise_" + name,
                  .doc = Cat(result,
                             ". Y matches X's axes from `axis` on, or its last ones, and "
                             "repeats along the others and along 1s at its own ends."),
                  .inputs = {{"X"}, {"Y"}},
                  .outputs = {{"Out"}},
                  .attrs = {{"axis", -1}},
                  .infer = InferElementwise,
                  .gradient = {.of = {"X", "Y"},
                               .reads = name == "add" ? std::vector<std::string>{"Y"}
                                                      : std::vector<std::string>{"X", "Y"}}});
  }
  registry.Add({.type = "sum",
                .doc = "The sum of tensors of one shape, or of selected rows of one matrix.",
                .inputs = {{.name = "X", .repeated = true, .selected_rows = true}},
                .outputs = {{"Out"}},
                .infer = InferSum,
                .gradient = {.of = {"X"}}});
  registry.Add({.type = "relu",
                .doc = "max(X, 0).",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .infer = LikeFirstInput,
                .gradient = {.of = {"X"}, .reads = {"Out"}}});
  registry.Add({.type = "sigmoid",
                .doc = "1 / (1 + exp(-X)).",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .infer = LikeFirstInput,
                .gradient = {.of = {"X"}, .reads = {"Out"}}});
  registry.Add({.type = "sigmoid_cross_entropy_with_logits",
                .doc = "The log loss of each sigmoid(X) against its Label.",
                .inputs = {{"X"}, {"Label"}},
                .outputs = {{"Out"}},
                .infer = InferCrossEntropy,
                .gradient = {.of = {"X"}, .reads = {"X", "Label"}}});
  registry.Add(Reduction("reduce_sum", "The sum of X over the neighbouring axes `dim`.", {"X"}));
  registry.Add(Reduction("reduce_mean",
                         "The mean of X over the neighbouring axes `dim`; 0 if they are empty.",
                         {"X"}));
  registry.Add(Reduction("reduce_max",
                         "The greatest of X over the neighbouring axes `dim`; 0 if they are empty. "
                         "Each element that equals it gets the whole gradient.",
                         {"X", "Out"}));
  registry.Add({.type = "mean",
                .doc = "The mean of all of X; 0 if X is empty.",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .infer = InferMean,
                .gradient = {.of = {"X"}, .reads = {"X"}},
                .couples_rows = [](const OpContext&) { return true; }});
}

}  // namespace oarlock
