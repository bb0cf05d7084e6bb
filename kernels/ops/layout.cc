#include "kernels/ops/layout.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "framework/rows.h"
#include "kernels/ops/shape_checks.h"

namespace oarlock {
namespace {

Status InferConcat(const OpContext& op) {
  const Tensor& first = op.In(0);
  OARLOCK_TRY(RequireAxis(first, op.Attr<int32_t>(ConcatOp::kAxis)));
  const size_t axis = AxisOf(first, op.Attr<int32_t>(ConcatOp::kAxis));
  Shape shape = first.shape;
  shape[axis] = kUnknown;
  int64_t total = 0;
  for (const Tensor* x : op.Ins(0)) {
    if (!Agree(x->shape, shape)) return Mismatch(first, *x, "only the joined axis may differ");
    total = total == kUnknown || x->shape[axis] == kUnknown ? kUnknown : total + x->shape[axis];
  }
  shape[axis] = total;
  op.Out().SetFloats(shape);
  if (axis > 0) op.Out().lod = first.lod;
  return OkStatus();
}

Status InferSplit(const OpContext& op) {
  const Tensor& x = op.In(0);
  OARLOCK_TRY(RequireAxis(x, op.Attr<int32_t>(SplitOp::kAxis)));
  const size_t axis = AxisOf(x, op.Attr<int32_t>(SplitOp::kAxis));
  const auto& sections = op.Attr<std::vector<int32_t>>(SplitOp::kSections);
  if (sections.size() != op.Outs().size() || std::ranges::min(sections) < 0 ||
      !Agree(std::accumulate(sections.begin(), sections.end(), int64_t{0}), x.shape[axis])) {
    return Mistake("`sections` must give each output a size, and add up to axis ", axis, " of ",
                   ToString(x.shape));
  }
  for (size_t i = 0; i < sections.size(); ++i) {
    Tensor& out = *op.Outs()[i];
    out.ShapeLike(x);
    out.shape[axis] = sections[i];
    if (axis == 0) out.lod.clear();
  }
  return OkStatus();
}

Status GiveNewShape(const OpContext& op, const Shape& shape, bool keeps_rows) {
  const Tensor& x = op.In(0);
  op.Out().ShapeLike(x);
  op.Out().shape = shape;
  if (!keeps_rows) op.Out().lod.clear();
  for (Tensor* old : op.Outs(ReshapeOp::kXShape)) {
    if (old == nullptr) continue;
    old->SetFloats(x.shape);
    old->shape.insert(old->shape.begin(), 0);
  }
  return OkStatus();
}

Status InferSqueeze(const OpContext& op) {
  const Tensor& x = op.In(0);
  std::set<size_t> axes;
  for (const int32_t axis : op.Attr<std::vector<int32_t>>(SqueezeOp::kAxes)) {
    OARLOCK_TRY(RequireAxis(x, axis));
    if (!Agree(x.shape[*axes.insert(AxisOf(x, axis)).first], 1)) {
      return Mistake("axis ", axis, " of ", ToString(x.shape), " must have size 1");
    }
  }
  if (axes.empty()) return Mistake("`axes` must say which axes go");
  Shape shape;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    if (!axes.contains(axis)) shape.push_back(x.shape[axis]);
  }
  return GiveNewShape(op, shape, !axes.contains(0));
}

Status InferUnsqueeze(const OpContext& op) {
  Tensor grown{.shape = op.In(0).shape};
  bool keeps_rows = true;
  for (const int32_t axis : op.Attr<std::vector<int32_t>>(SqueezeOp::kAxes)) {
    grown.shape.push_back(1);
    OARLOCK_TRY(CheckShape(grown.shape, /*may_be_unknown=*/true));
    OARLOCK_TRY(RequireAxis(grown, axis));
    std::rotate(grown.shape.begin() + AxisOf(grown, axis), grown.shape.end() - 1,
                grown.shape.end());
    keeps_rows &= AxisOf(grown, axis) > 0;
  }
  return GiveNewShape(op, grown.shape, keeps_rows);
}

Status InferReshape(const OpContext& op) {
  const Tensor& x = op.In(0);
  const auto& wanted = op.Attr<std::vector<int32_t>>(ReshapeOp::kShape);
  const auto misfit = [&] {
    return Mistake("shape ", ToString(x.shape), " does not fill ",
                   ToString(Shape(wanted.begin(), wanted.end())));
  };
  // Axes that are copied take no part, so they may be unknown or empty.
  Shape from = x.shape;
  Shape to(wanted.begin(), wanted.end());
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 0 && axis >= from.size()) return misfit();
    if (to[axis] == 0) from[axis] = 1;
    if (to[axis] == 0 || to[axis] == -1) to[axis] = 1;
  }
  OARLOCK_TRY(CheckShape(to, /*may_be_unknown=*/false));
  const int64_t open = std::ranges::count(wanted, -1);
  const int64_t size = Product(from);
  if (open > 1 ||
      (size != kUnknown && (open == 1 ? size % Product(to) != 0 : size != Product(to)))) {
    return misfit();
  }
  const int64_t rest = size == kUnknown ? kUnknown : size / Product(to);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (wanted[axis] <= 0) to[axis] = wanted[axis] == 0 ? x.shape[axis] : rest;
  }
  return GiveNewShape(op, to, !wanted.empty() && wanted[0] == 0);
}

Status InferTranspose(const OpContext& op) {
  const Tensor& x = op.In(0);
  const auto& order = op.Attr<std::vector<int32_t>>(TransposeOp::kAxis);
  std::vector<int32_t> axes(x.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) {
    return Mistake("`axis` must list each axis of ", ToString(x.shape), " once");
  }
  Shape shape;
  for (const int32_t axis : order) shape.push_back(x.shape[axis]);
  op.Out().SetFloats(shape);
  return OkStatus();
}

Status InferSelectColumns(const OpContext& op) {
  const Tensor& x = op.In(0);
  OARLOCK_TRY(RequireRank(x, 2, "X"));
  const auto& columns = op.Attr<std::vector<int32_t>>(SelectColumnsOp::kColumns);
  for (const int32_t column : columns) {
    if (column < 0 || (x.shape[1] != kUnknown && column >= x.shape[1])) {
      return Mistake("shape ", ToString(x.shape), " has no column ", column);
    }
  }
  op.Out().ShapeLike(x);
  op.Out().shape[1] = std::ssize(columns);
  return OkStatus();
}

// A row of the batch may be cut into several, and those joined again.
bool ReshapesAcrossRows(const OpContext& op) {
  const Shape& shape = op.Out().shape;
  return shape.empty() || (shape[0] != kUnknown && shape[0] % MarkedRows(op.In(0)) != 0);
}

// For concat and split.
bool WorksAlongRows(const OpContext& op) {
  return AxisOf(op.In(0), op.Attr<int32_t>(ConcatOp::kAxis)) == 0;
}

OpDef Reshaping(const char* type, const char* doc, const char* attr, ShapeRule infer) {
  return {.type = type,
          .doc = Cat(doc, " XShape is empty, and shaped [0, X's sizes]."),
          .inputs = {AnyType("X")},
          .outputs = {AnyType("Out"),
                      {.name = "XShape", .optional = true, .constant = true, .intermediate = true}},
          .attrs = {{attr, std::vector<int32_t>()}},
          .infer = infer,
          .gradient = {.of = {"X"}, .reads = {"X"}},
          .allocates = true,
          .couples_rows = ReshapesAcrossRows};
}

}  // namespace

void AddLayoutOps(OpRegistry& registry) {
  registry.Add({.type = "assign",
                .doc = "X itself, whatever its kind. Nothing is copied.",
                .inputs = {{.name = "X", .any_kind = true}},
                .outputs = {{.name = "Out", .any_kind = true}},
                .infer = LikeFirstInput,
                .gradient = {.of = {"X"}},
                .allocates = true});
  registry.Add(
      Reshaping("reshape2",
                "X's elements in `shape`, where 0 is X's own size and one -1 takes the rest. "
                "A first size of 0 keeps the LoD.",
                "shape", InferReshape));
  registry.Add(
      Reshaping("squeeze2", "X without its `axes`, which have size 1.", "axes", InferSqueeze));
  registry.Add(Reshaping("unsqueeze2", "X with a new axis of size 1 at each of `axes` in turn.",
                         "axes", InferUnsqueeze));
  registry.Add({.type = "transpose2",
                .doc = "X with its axes in the order `axis`.",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .attrs = {{"axis", std::vector<int32_t>()}},
                .infer = InferTranspose,
                .gradient = {.of = {"X"}, .reads = {"X"}},
                .couples_rows = [](const OpContext& op) {
                  return op.Attr<std::vector<int32_t>>(TransposeOp::kAxis)[0] != 0;
                }});
  registry.Add({.type = "select_columns",
                .doc = "The `columns` of matrix X, in that order.",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .attrs = {{"columns", std::vector<int32_t>()}},
                .infer = InferSelectColumns});
  registry.Add({.type = "concat",
                .doc = "The tensors X, joined along `axis`.",
                .inputs = {{.name = "X", .repeated = true}},
                .outputs = {{"Out"}},
                .attrs = {{"axis", 0}},
                .infer = InferConcat,
                .gradient = {.of = {"X"}, .reads = {"X"}},
                .couples_rows = WorksAlongRows});
  registry.Add({.type = "split",
                .doc = "X, cut along `axis` into pieces of the sizes `sections`.",
                .inputs = {{"X"}},
                .outputs = {{.name = "Out", .repeated = true}},
                .attrs = {{"axis", 0}, {"sections", std::vector<int32_t>()}},
                .infer = InferSplit,
                .gradient = {.of = {"X"}, .reads = {"X"}},
                .couples_rows = WorksAlongRows});
}

}  // namespace oarlock
