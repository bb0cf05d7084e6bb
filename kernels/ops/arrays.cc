#include "kernels/ops/arrays.h"

#include "framework/rows.h"
#include "kernels/ops/shape_checks.h"

namespace oarlock {
namespace {

// Makes `to` of `kind`, and like `from` but for the number of rows.
void WithAnyRows(const Tensor& from, VarKind kind, size_t lod_levels, Tensor& to) {
  to.SetFloats(from.shape);
  to.kind = kind;
  to.type = from.type;
  to.shape[0] = kUnknown;
  to.lod.resize(lod_levels);
}

Status RequireElements(const Tensor& array) {
  return array.shape.empty() ? Mistake("nothing has been written to the array") : OkStatus();
}

Status RequireAlike(const Tensor& array, const Tensor& other) {
  if (array.shape.empty() || other.shape.empty() ||
      (array.type == other.type && Agree(array.shape, other.shape))) {
    return OkStatus();
  }
  return Mistake("an array of ", NameOf(array.type), ToString(array.shape), " cannot take ",
                 NameOf(other.type), ToString(other.shape));
}

Status RequireRows(const Tensor& x) {
  OARLOCK_TRY(RequireAxis(x, 0));
  return x.lod.empty() ? OkStatus() : Mistake("X must have one row for each sequence, and no LoD");
}

Status InferWrite(const OpContext& op) {
  const Tensor& x = op.In(ArrayAccessOp::kX);
  OARLOCK_TRY(RequireScalar(op.In(ArrayAccessOp::kIndex), "I"));
  OARLOCK_TRY(RequireAxis(x, 0));
  WithAnyRows(x, VarKind::kTensorArray, x.lod.size(), op.Out());
  return RequireAlike(op.In(ArrayAccessOp::kArray), op.Out());
}

Status InferRead(const OpContext& op) {
  const Tensor& array = op.In(ArrayAccessOp::kX);
  OARLOCK_TRY(RequireScalar(op.In(ArrayAccessOp::kIndex), "I"));
  OARLOCK_TRY(RequireElements(array));
  WithAnyRows(array, VarKind::kLodTensor, array.lod.size(), op.Out());
  return OkStatus();
}

Status InferCount(const OpContext& op) {
  op.Out().SetFloats({1});
  op.Out().type = DataType::kInt64;
  return OkStatus();
}

Status InferSumArrays(const OpContext& op) {
  op.Out().ShapeLike(op.In(0));
  for (const Tensor* array : op.Ins(0)) {
    OARLOCK_TRY(RequireAlike(op.Out(), *array));
    if (op.Out().shape.empty()) op.Out().ShapeLike(*array);
  }
  return OkStatus();
}

Status InferRankTable(const OpContext& op) {
  if (op.Attr<int32_t>(0) != 0) return Mistake("`level` must be 0");
  op.Out() = {.kind = VarKind::kRankTable};
  return RequireSequences(op.In(0), "X");
}

Status InferToArray(const OpContext& op) {
  OARLOCK_TRY(RequireAxis(op.In(0), 0));
  WithAnyRows(op.In(0), VarKind::kTensorArray, 0, op.Out());
  return OkStatus();
}

Status InferFromArray(const OpContext& op) {
  OARLOCK_TRY(RequireElements(op.In(0)));
  WithAnyRows(op.In(0), VarKind::kLodTensor, 1, op.Out());
  return OkStatus();
}

Status InferShrink(const OpContext& op) {
  OARLOCK_TRY(RequireRows(op.In(RankedOp::kX)));
  WithAnyRows(op.In(RankedOp::kX), VarKind::kLodTensor, 0, op.Out());
  return RequireScalar(op.In(RankedOp::kStep), "I");
}

Status InferReorder(const OpContext& op) {
  OARLOCK_TRY(RequireRows(op.In(RankedOp::kX)));
  return LikeFirstInput(op);
}

SlotDef Array(const char* name) { return OfKind(name, VarKind::kTensorArray); }

void AddRankedOps(OpRegistry& registry, const SlotDef& index, const SlotDef& count) {
  const SlotDef table = OfKind("RankTable", VarKind::kRankTable);
  const GradientDef gradient{.of = {"X"}, .reads = {"X", "RankTable"}};
  registry.Add({.type = "lod_rank_table",
                .doc = "Ranks the sequences of X from the longest to the shortest.",
                .inputs = {AnyType("X")},
                .outputs = {{.name = "Out", .constant = true, .kind = VarKind::kRankTable}},
                .attrs = {{"level", 0}},
                .infer = InferRankTable,
                .allocates = true});
  registry.Add({.type = "max_sequence_len",
                .doc = "The length of the longest sequence.",
                .inputs = {table},
                .outputs = {count},
                .infer = InferCount,
                .couples_rows = [](const OpContext&) { return true; }});
  registry.Add({.type = "lod_tensor_to_array",
                .doc = "Element t holds row t of each of X's sequences that has one, by rank.",
                .inputs = {AnyType("X"), table},
                .outputs = {Array("Out")},
                .infer = InferToArray,
                .gradient = gradient,
                .allocates = true});
  registry.Add({.type = "array_to_lod_tensor",
                .doc = "The opposite of lod_tensor_to_array.",
                .inputs = {Array("X"), table},
                .outputs = {AnyType("Out")},
                .infer = InferFromArray,
                .gradient = gradient,
                .allocates = true});
  registry.Add({.type = "reorder_lod_tensor_by_rank",
                .doc = "X, which has one row for each sequence, in the order of their ranks.",
                .inputs = {AnyType("X"), table},
                .outputs = {AnyType("Out")},
                .infer = InferReorder,
                .gradient = gradient});
  registry.Add({.type = "shrink_rnn_memory",
                .doc = "The first rows of X: one for each sequence that is longer than I.",
                .inputs = {AnyType("X"), table, index},
                .outputs = {AnyType("Out")},
                .infer = InferShrink,
                .gradient = {.of = {"X"}, .reads = {"X", "RankTable", "I"}},
                .allocates = true});
}

}  // namespace

void AddArrayOps(OpRegistry& registry) {
  const SlotDef index{"I", DataType::kInt64};
  const SlotDef count{.name = "Out", .type = DataType::kInt64, .constant = true};
  registry.Add({.type = "write_to_array",
                .doc = "Array, with X as its element I. Elements may differ only in their rows. "
                       "Without Array, it writes into the array that Out holds.",
                .inputs = {AnyType("X"),
                           index,
                           {.name = "Array",
                            .optional = true,
                            .kind = VarKind::kTensorArray,
                            .defaults_to = "Out"}},
                .outputs = {Array("Out")},
                .infer = InferWrite,
                .gradient = {.of = {"X", "Array"}, .reads = {"X", "I"}},
                .allocates = true});
  registry.Add({.type = "read_from_array",
                .doc = "Element I of X.",
                .inputs = {Array("X"), index},
                .outputs = {AnyType("Out")},
                .infer = InferRead,
                .gradient = {.of = {"X"}, .reads = {"X", "I"}},
                .allocates = true});
  registry.Add(
      {.type = "lod_array_length",
       .doc = "One more than the highest index of X that was written.",
       .inputs = {Array("X")},
       .outputs = {count},
       .infer = InferCount,
       .couples_rows = [](const OpContext& op) { return MarkedRows(op.In(0)) == kStepRows; }});
  registry.Add({.type = "sum_arrays",
                .doc = "The sum of fp32 arrays, element by element. A gap counts as zeros.",
                .inputs = {{.name = "X", .repeated = true, .kind = VarKind::kTensorArray}},
                .outputs = {Array("Out")},
                .infer = InferSumArrays,
                .allocates = true});
  AddRankedOps(registry, index, count);
}

}  // namespace oarlock
