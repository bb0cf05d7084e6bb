#include "kernels/ops/embedding.h"

#include <algorithm>
#include <numeric>

#include "framework/rows.h"
#include "kernels/ops/shape_checks.h"

namespace oarlock {
namespace {

Status InferLookup(const OpContext& op) {
  const Tensor& table = op.In(LookupTableOp::kW);
  const Tensor& ids = op.In(LookupTableOp::kIds);
  OARLOCK_TRY(RequireRank(table, 2, "W"));
  op.Out().SetFloats(ids.shape);
  op.Out().shape.push_back(table.shape[1]);
  op.Out().lod = ids.lod;
  return OkStatus();
}

// The table's gradient is selected rows: at most one for each id.
Status InferRowsGradient(const OpContext& op) {
  OARLOCK_TRY(ShapeGradientsLikeInputs(op));
  Tensor* grad = op.InGrad(LookupTableOp::kW);
  if (grad == nullptr) return OkStatus();
  const Tensor& table = op.In(LookupTableOp::kW);
  int64_t rows = 0;
  for (const Tensor* ids : op.Ins(LookupTableOp::kIds)) {
    rows = rows == kUnknown || ids->size() == kUnknown ? kUnknown : rows + ids->size();
  }
  grad->SetFloats({rows, table.shape[1]});
  grad->kind = VarKind::kSelectedRows;
  grad->height = table.shape[0];
  return OkStatus();
}

Status InferLookupGradient(const OpContext& op) {
  return op.Attr<bool>(LookupTableOp::kIsSparse) ? InferRowsGradient(op)
                                                 : ShapeGradientsLikeInputs(op);
}

Status InferSequencePool(const OpContext& op) {
  const Tensor& x = op.In(0);
  const auto& type = op.Attr<std::string>(SequencePoolOp::kPoolType);
  if (!PoolsByAdding(op) && type != "MAX" && type != "FIRST" && type != "LAST") {
    return Mistake("pooltype must be AVERAGE, SUM, MAX, FIRST or LAST, not ", Quote(type));
  }
  OARLOCK_TRY(RequireSequences(x, "X"));
  op.Out().SetFloats(x.shape);
  op.Out().shape[0] = x.lod[0].sequences;
  return OkStatus();
}

Status CheckFeatures(const OpContext& op) {
  const auto features = op.Ins(LookupTableOp::kIds);
  if (!PoolsByAdding(op)) return Mistake("pooltype must be AVERAGE or SUM");
  for (const Tensor* ids : features) {
    OARLOCK_TRY(RequireSequences(*ids, "Ids"));
    OARLOCK_TRY(RequireRank(*ids, 1, "Ids"));
    if (!Agree(ids->lod[0].sequences, features[0]->lod[0].sequences)) {
      return Mistake("all Ids must hold the same number of sequences");
    }
  }
  return RequireRank(op.In(LookupTableOp::kW), 2, "W");
}

Status InferFusedFields(const OpContext& op) {
  OARLOCK_TRY(CheckFeatures(op));
  const Tensor& table = op.In(FusedFieldsOp::kW);
  const Tensor& projection = op.In(FusedFieldsOp::kProjection);
  const int64_t dim = table.shape[1] - 1;
  if (dim < 1 ||
      !Agree(projection.shape, {std::ssize(op.Ins(FusedFieldsOp::kIds)) * dim, kUnknown})) {
    return Mismatch(table, projection,
                    "Projection needs a row for each element of each field's vector");
  }
  const int64_t rows = op.In(FusedFieldsOp::kIds).lod[0].sequences;
  op.Out(FusedFieldsOp::kProjected).SetFloats({rows, projection.shape[1]});
  op.Out(FusedFieldsOp::kPairwise).SetFloats({rows, 1});
  op.Out(FusedFieldsOp::kFirstOrder).SetFloats({rows, 1});
  op.Out(FusedFieldsOp::kSum).SetFloats({rows, dim});
  return OkStatus();
}

// The row of each projection that X[index] starts at. Past the last X, that is their height.
int64_t FirstRowOfX(const OpContext& op, size_t index) {
  using Op = FusedProjectionsOp;
  int64_t row = std::ssize(op.Ins(Op::kIds)) * op.In(Op::kW).shape[1];
  for (const Tensor* x : op.Ins(Op::kX).first(index)) row += x->shape[1];
  return row;
}

Gemm ProductOfX(const OpContext& op, size_t index, size_t projection, const Tensor& out) {
  using Op = FusedProjectionsOp;
  Gemm gemm = Gemm::Forward(*op.Ins(Op::kX)[index], false, *op.Ins(Op::kProjection)[projection],
                            false, out);
  gemm.b += FirstRowOfX(op, index) * gemm.n;
  return gemm;
}

Status InferFusedProjections(const OpContext& op) {
  using Op = FusedProjectionsOp;
  OARLOCK_TRY(CheckFeatures(op));
  const Tensor& table = op.In(Op::kW);
  const auto projections = op.Ins(Op::kProjection);
  const int64_t rows = op.In(Op::kIds).lod[0].sequences;
  if (table.shape[1] < 1) return Mistake("W needs a known width, not ", ToString(table.shape));
  if (projections.size() != op.Outs().size()) return Mistake("each Projection needs one Out");
  for (const Tensor* x : op.Ins(Op::kX)) {
    OARLOCK_TRY(RequireRank(*x, 2, "X"));
    if (!Agree(x->shape[0], rows) || x->shape[1] == kUnknown) {
      return Mistake("X needs a known width and a row for each sequence of Ids, not shape ",
                     ToString(x->shape));
    }
  }
  const int64_t height = FirstRowOfX(op, op.Ins(Op::kX).size());
  for (size_t k = 0; k < projections.size(); ++k) {
    if (!Agree(projections[k]->shape, {height, kUnknown})) {
      return Mismatch(table, *projections[k],
                      "Projection needs a row for each element of the fields' vectors and of X");
    }
    op.Outs()[k]->SetFloats({rows, projections[k]->shape[1]});
  }
  return OkStatus();
}

Status InferFusedEmbeddingPool(const OpContext& op) {
  const Tensor& table = op.In(FusedEmbeddingPoolOp::kW);
  const auto features = op.Ins(FusedEmbeddingPoolOp::kIds);
  const auto& sections = op.Attr<std::vector<int32_t>>(FusedEmbeddingPoolOp::kSections);
  OARLOCK_TRY(CheckFeatures(op));
  if (sections.size() != op.Outs().size() || std::ranges::min(sections) < 0 ||
      std::accumulate(sections.begin(), sections.end(), int64_t{0}) != table.shape[1]) {
    return Mistake("`sections` must give each output a width, and add up to that of ",
                   ToString(table.shape));
  }
  for (size_t i = 0; i < sections.size(); ++i) {
    op.Outs()[i]->SetFloats({features[0]->lod[0].sequences, std::ssize(features) * sections[i]});
  }
  return OkStatus();
}

bool LooksUpRows(const OpContext& op) { return HasRows(op.In(LookupTableOp::kW)); }

}  // namespace

Status FusedProjectionsOp::AddProductsOfX(const OpContext& op, Multiplier multiply) {
  for (size_t k = 0; k < op.Outs().size(); ++k) {
    for (size_t i = 0; i < op.Ins(kX).size(); ++i) {
      OARLOCK_TRY(multiply(ProductOfX(op, i, k, *op.Outs()[k]).Accumulating()));
    }
  }
  return OkStatus();
}

Status FusedProjectionsOp::MultiplyBackToX(const OpContext& op, Multiplier multiply) {
  for (size_t k = 0; k < op.OutGrads().size(); ++k) {
    const Tensor& out_grad = *op.OutGrads()[k];
    for (size_t i = 0; i < op.Ins(kX).size(); ++i) {
      const Gemm forward = ProductOfX(op, i, k, out_grad);
      if (const Tensor* grad = op.InGrad(kProjection, k)) {
        float* own_rows = grad->floats() + FirstRowOfX(op, i) * forward.n;
        OARLOCK_TRY(multiply(forward.GradientOfB(out_grad.floats(), own_rows)));
      }
      if (const Tensor* grad = op.InGrad(kX, i)) {
        Gemm back = forward.GradientOfA(out_grad.floats(), grad->floats());
        back.accumulate = k > 0;
        OARLOCK_TRY(multiply(back));
      }
    }
  }
  return OkStatus();
}

void AddEmbeddingOps(OpRegistry& registry) {
  registry.Add({.type = "lookup_table_v2",
                .doc = "The rows Ids of W. With is_sparse, W's gradient is selected rows; with "
                       "is_distributed, W lives on the pservers and Ids are its keys.",
                .inputs = {{"W"}, {"Ids", DataType::kInt64}},
                .outputs = {{"Out"}},
                .attrs = {{"is_sparse", false}, {"is_distributed", false}},
                .infer = InferLookup,
                .gradient = {.of = {"W"}, .reads = {"W", "Ids"}, .infer = InferLookupGradient},
                .couples_rows = LooksUpRows});
  registry.Add(
      {.type = "sequence_pool",
       .doc = "The AVERAGE, SUM, MAX, FIRST or LAST of each sequence of X; zeros for an empty one.",
       .inputs = {{"X"}},
       .outputs = {{"Out"}},
       .attrs = {{"pooltype", std::string("AVERAGE")}},
       .infer = InferSequencePool,
       .gradient = {.of = {"X"}, .reads = {"X"}}});
  registry.Add(
      {.type = "fused_embedding_pool",
       .doc = "Looks up and pools each of Ids. Out[k] joins section k of every pooled row.",
       .inputs = {{"W"}, {.name = "Ids", .type = DataType::kInt64, .repeated = true}},
       .outputs = {{.name = "Out", .repeated = true}},
       .attrs = {{"pooltype", std::string("AVERAGE")}, {"sections", std::vector<int32_t>()}},
       .infer = InferFusedEmbeddingPool,
       .gradient = {.of = {"W"}, .reads = {"W", "Ids"}, .infer = InferRowsGradient},
       .couples_rows = LooksUpRows});
  registry.Add(
      {.type = "fused_fields",
       .doc =
           "Looks up and pools each of Ids into a vector and a weight, W's last column. Gives the "
           "joined vectors times Projection, their pairwise term, and the sums of weights and "
           "vectors.",
       .inputs = {{"W"},
                  {.name = "Ids", .type = DataType::kInt64, .repeated = true},
                  {"Projection"}},
       .outputs =
           {{"Projected"}, {"Pairwise"}, {"FirstOrder"}, {.name = "Sum", .intermediate = true}},
       .attrs = {{"pooltype", std::string("AVERAGE")}},
       .infer = InferFusedFields,
       .gradient = {.of = {"W", "Projection"},
                    .reads = {"W", "Ids", "Projection", "Sum"},
                    .infer = InferRowsGradient},
       .couples_rows = LooksUpRows});
  registry.Add(
      {.type = "fused_projections",
       .doc = "Looks up and pools each of Ids. Out[k] is those vectors and X, joined, times "
              "Projection[k].",
       .inputs = {{"W"},
                  {.name = "Ids", .type = DataType::kInt64, .repeated = true},
                  {.name = "Projection", .repeated = true},
                  {.name = "X", .repeated = true, .optional = true}},
       .outputs = {{.name = "Out", .repeated = true}},
       .attrs = {{"pooltype", std::string("AVERAGE")}},
       .infer = InferFusedProjections,
       .gradient = {.of = {"W", "Projection", "X"},
                    .reads = {"W", "Ids", "Projection", "X"},
                    .infer = InferRowsGradient},
       .couples_rows = [](const OpContext& op) {
         return LooksUpRows(op) ||
                std::ranges::any_of(op.Ins(FusedProjectionsOp::kProjection),
                                    [](const Tensor* projection) { return HasRows(*projection); });
       }});
}

}  // namespace oarlock
