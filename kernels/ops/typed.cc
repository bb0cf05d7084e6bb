#include "kernels/ops/typed.h"

#include "kernels/ops/shape_checks.h"

namespace oarlock {
namespace {

Status InferCast(const OpContext& op) {
  op.Out().ShapeLike(op.In(0));
  OARLOCK_ASSIGN(op.Out().type, TypeNumbered(op.Attr<int32_t>(CastOp::kOutType)));
  return OkStatus();
}

Status InferComparison(const OpContext& op) {
  const Tensor& x = op.In(0);
  const Tensor& y = op.In(1);
  if (x.type != y.type) {
    return Mistake("X and Y must have one type, not ", NameOf(x.type), " and ", NameOf(y.type));
  }
  if (y.size() != 1 && !Agree(x.shape, y.shape)) {
    return Mismatch(x, y, "Y must be shaped like X, or be one element");
  }
  op.Out().ShapeLike(x);
  op.Out().type = DataType::kBool;
  return OkStatus();
}

}  // namespace

void AddTypedOps(OpRegistry& registry) {
  registry.Add({.type = "cast",
                .doc =
                    "X in type `out_dtype`; `in_dtype` is only a note. A fraction is cut towards "
                    "0, NaN is 0, and a whole number that does not fit wraps round.",
                .inputs = {AnyType("X")},
                .outputs = {AnyType("Out")},
                .attrs = {{"in_dtype", kFloat32Number}, {"out_dtype", kFloat32Number}},
                .infer = InferCast,
                .gradient = {.of = {"X"}, .reads = {"X"}}});
  registry.Add({.type = "increment",
                .doc = "X + step, in X's type. It is for counters: no gradient flows through it.",
                .inputs = {AnyType("X")},
                .outputs = {Constant("Out")},
                .attrs = {{"step", 1.0F}},
                .infer = LikeFirstInput});
  const SlotDef truth{.name = "Out", .type = DataType::kBool, .constant = true};
  for (const ComparisonRule& comparison : kComparisons) {
    registry.Add(
        {.type = comparison.type,
         .doc = Cat("Whether X ", comparison.sign, " Y. Y is shaped like X, or is one element."),
         .inputs = {AnyType("X"), AnyType("Y")},
         .outputs = {truth},
         .infer = InferComparison});
  }
  const SlotDef x{"X", DataType::kBool};
  const SlotDef y{"Y", DataType::kBool};
  registry.Add({.type = "logical_and",
                .doc = "Whether both X and Y hold.",
                .inputs = {x, y},
                .outputs = {truth},
                .infer = InferComparison});
  registry.Add({.type = "logical_or",
                .doc = "Whether X or Y holds.",
                .inputs = {x, y},
                .outputs = {truth},
                .infer = InferComparison});
  registry.Add({.type = "logical_not",
                .doc = "Whether X does not hold.",
                .inputs = {x},
                .outputs = {truth},
                .infer = LikeFirstInput});
}

}  // namespace oarlock
