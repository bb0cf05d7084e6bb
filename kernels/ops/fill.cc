#include "kernels/ops/fill.h"

namespace oarlock {
namespace {

Status InferFromShapeAttr(const OpContext& op) {
  const auto& dims = op.Attr<std::vector<int64_t>>(0);
  op.Out().SetFloats(Shape(dims.begin(), dims.end()));
  for (const int64_t dim : dims) {
    if (dim < 0) return Mistake("shape ", ToString(op.Out().shape), " has a negative size");
  }
  return OkStatus();
}

Status InferFillAnyLike(const OpContext& op) {
  op.Out().SetFloats(op.In(0).shape);
  op.Out().lod = op.In(0).lod;
  return OkStatus();
}

}  // namespace

void AddFillOps(OpRegistry& registry) {
  registry.Add({.type = "feed",
                .doc = "Marks Out as the program's input number `col`.",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .attrs = {{"col", 0}}});
  registry.Add({.type = "fetch",
                .doc = "Marks X as the program's output number `col`.",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .attrs = {{"col", 0}}});
  registry.Add({.type = "fill_constant",
                .doc = "A tensor of `shape`, filled with `value`.",
                .outputs = {{"Out"}},
                .attrs = {{"shape", std::vector<int64_t>()}, {"value", 0.0F}},
                .infer = InferFromShapeAttr});
  registry.Add({.type = "fill_any_like",
                .doc = "A tensor shaped like X, filled with `value`.",
                .inputs = {{.name = "X", .any_type = true}},
                .outputs = {{"Out"}},
                .attrs = {{"value", 0.0F}},
                .infer = InferFillAnyLike});
  registry.Add(
      {.type = "uniform_random",
       .doc = "A tensor of `shape`, drawn from [min, max). It depends only on `seed`.",
       .outputs = {{"Out"}},
       .attrs = {{"shape", std::vector<int64_t>()}, {"min", -1.0F}, {"max", 1.0F}, {"seed", 0}},
       .infer = InferFromShapeAttr});
}

}  // namespace oarlock
