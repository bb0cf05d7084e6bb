#include "kernels/ops/layout.h"

#include <algorithm>
#include <numeric>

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

}  // namespace

void AddLayoutOps(OpRegistry& registry) {
  registry.Add({.type = "concat",
                .doc = "The tensors X, joined along `axis`.",
                .inputs = {{.name = "X", .repeated = true}},
                .outputs = {{"Out"}},
                .attrs = {{"axis", 0}},
                .infer = InferConcat,
                .gradient = {.of = {"X"}, .reads = {"X"}}});
  registry.Add({.type = "split",
                .doc = "X, cut along `axis` into pieces of the sizes `sections`.",
                .inputs = {{"X"}},
                .outputs = {{.name = "Out", .repeated = true}},
                .attrs = {{"axis", 0}, {"sections", std::vector<int32_t>()}},
                .infer = InferSplit,
                .gradient = {.of = {"X"}, .reads = {"X"}}});
}

}  // namespace oarlock
