#include "kernels/ops/matmul.h"

#include "framework/rows.h"
#include "kernels/ops/shape_checks.h"

namespace oarlock {
namespace {

StatusOr<Shape> ProductShape(const Tensor& x, bool trans_x, const Tensor& y, bool trans_y) {
  if (x.shape.size() != 2 || y.shape.size() != 2) return Mismatch(x, y, "both must be matrices");
  if (!Agree(x.shape[trans_x ? 0 : 1], y.shape[trans_y ? 1 : 0])) {
    return Mismatch(x, y, "their inner sizes must be equal");
  }
  return Shape{x.shape[trans_x ? 1 : 0], y.shape[trans_y ? 0 : 1]};
}

Status InferMatmul(const OpContext& op) {
  const bool trans_x = op.Attr<bool>(MatmulOp::kTransX);
  OARLOCK_ASSIGN(Shape shape, ProductShape(op.In(MatmulOp::kX), trans_x, op.In(MatmulOp::kY),
                                           op.Attr<bool>(MatmulOp::kTransY)));
  op.Out().SetFloats(std::move(shape));
  if (!trans_x) op.Out().lod = op.In(MatmulOp::kX).lod;
  return OkStatus();
}

Status InferMul(const OpContext& op) {
  const Tensor& x = op.In(MulOp::kX);
  const Tensor& y = op.In(MulOp::kY);
  const int32_t x_axes = op.Attr<int32_t>(MulOp::kXRowAxes);
  const int32_t y_axes = op.Attr<int32_t>(MulOp::kYRowAxes);
  if (x_axes < 1 || x_axes >= std::ssize(x.shape) || y_axes < 1 || y_axes >= std::ssize(y.shape)) {
    return Mismatch(x, y, "each needs axes both for its rows and for its columns");
  }
  if (!Agree(Product(x.shape, x_axes), Product(y.shape, 0, y_axes))) {
    return Mismatch(x, y, "their inner sizes must be equal");
  }
  Tensor& out = op.Out();
  out.ShapeLike(x);
  out.shape.resize(x_axes);
  out.shape.insert(out.shape.end(), y.shape.begin() + y_axes, y.shape.end());
  return OkStatus();
}

Status InferFusedDense(const OpContext& op) {
  const auto inputs = op.Ins(FusedDenseOp::kX);
  const auto weights = op.Ins(FusedDenseOp::kW);
  const Tensor& bias = op.In(FusedDenseOp::kBias);
  const auto base = op.Ins(FusedDenseOp::kBase);
  if (inputs.size() != weights.size()) return Mistake("each X needs one W");
  if (inputs.empty() && base.empty()) return Mistake("it needs an X or a Base");
  OARLOCK_TRY(RequireRank(bias, 1, "Bias"));
  const Tensor& first = base.empty() ? *inputs[0] : *base[0];
  OARLOCK_TRY(RequireRank(first, 2, "X or Base"));
  Tensor& out = op.Out();
  out.SetFloats({first.shape[0], bias.shape[0]});
  out.lod = first.lod;
  if (!base.empty() && !Agree(first.shape, out.shape))
    return Mismatch(first, bias, "one bias a column");
  for (size_t i = 0; i < inputs.size(); ++i) {
    OARLOCK_ASSIGN(const Shape shape, ProductShape(*inputs[i], false, *weights[i], false));
    if (!Agree(shape, out.shape)) {
      return Mismatch(*inputs[i], *weights[i], "their product must be " + ToString(out.shape));
    }
  }
  return OkStatus();
}

Status InferFmPairwise(const OpContext& op) {
  const Tensor& x = op.In(0);
  OARLOCK_TRY(RequireRank(x, 2, "X"));
  const int32_t fields = op.Attr<int32_t>(FmPairwiseOp::kFields);
  if (fields < 1 || (x.shape[1] != kUnknown && x.shape[1] % fields != 0)) {
    return Mistake("the rows of ", ToString(x.shape), " do not divide into ", fields, " fields");
  }
  op.Out().SetFloats({x.shape[0], 1});
  return OkStatus();
}

Status InferPairwiseDots(const OpContext& op) {
  OARLOCK_TRY(InferFmPairwise(op));
  const int64_t fields = op.Attr<int32_t>(FmPairwiseOp::kFields);
  op.Out().shape[1] = fields * (fields - 1) / 2;
  return CheckShape(op.Out().shape, /*may_be_unknown=*/true);
}

}  // namespace

Gemm Gemm::Forward(const Tensor& x, bool trans_x, const Tensor& y, bool trans_y,
                   const Tensor& out) {
  return {x.floats(),   trans_x,      y.floats(),   trans_y,
          out.floats(), out.shape[0], out.shape[1], x.shape[trans_x ? 0 : 1]};
}

Gemm Gemm::GradientOfA(const float* c_grad, float* a_grad) const {
  if (transpose_a) return {b, transpose_b, c_grad, true, a_grad, k, m, n};
  return {c_grad, false, b, !transpose_b, a_grad, m, k, n};
}

Gemm Gemm::GradientOfB(const float* c_grad, float* b_grad) const {
  if (transpose_b) return {c_grad, true, a, transpose_a, b_grad, n, k, m};
  return {a, !transpose_a, c_grad, false, b_grad, k, n, m};
}

Gemm MulOp::GemmOf(const OpContext& op, const Tensor& out) {
  const Tensor& x = op.In(kX);
  const Tensor& y = op.In(kY);
  const size_t x_axes = op.Attr<int32_t>(kXRowAxes);
  return {.a = x.floats(),
          .b = y.floats(),
          .c = out.floats(),
          .m = Product(x.shape, 0, x_axes),
          .n = Product(y.shape, op.Attr<int32_t>(kYRowAxes)),
          .k = Product(x.shape, x_axes)};
}

void AddMatmulOps(OpRegistry& registry) {
  registry.Add({.type = "mul",
                .doc = "The product of X and Y, each seen as a matrix whose rows are its first "
                       "`x_num_col_dims` or `y_num_col_dims` axes.",
                .inputs = {{"X"}, {"Y"}},
                .outputs = {{"Out"}},
                .attrs = {{"x_num_col_dims", 1}, {"y_num_col_dims", 1}},
                .infer = InferMul,
                .gradient = {.of = {"X", "Y"}, .reads = {"X", "Y"}},
                .couples_rows = [](const OpContext& op) { return HasRows(op.In(MulOp::kY)); }});
  registry.Add({.type = "matmul_v2",
                .doc = "The product of matrices X and Y, each transposed first on request.",
                .inputs = {{"X"}, {"Y"}},
                .outputs = {{"Out"}},
                .attrs = {{"trans_x", false}, {"trans_y", false}},
                .infer = InferMatmul,
                .gradient = {.of = {"X", "Y"}, .reads = {"X", "Y"}},
                .couples_rows = [](const OpContext& op) {
                  return HasRows(op.In(MatmulOp::kY)) || op.Attr<bool>(MatmulOp::kTransX);
                }});
  registry.Add(
      {.type = "fused_dense",
       .doc = "The sum of the products X[i] * W[i], plus Base and Bias, through a ReLU on request.",
       .inputs = {{.name = "X", .repeated = true, .optional = true},
                  {.name = "W", .repeated = true, .optional = true},
                  {"Bias"},
                  {.name = "Base", .optional = true}},
       .outputs = {{"Out"}},
       .attrs = {{"relu", false}},
       .infer = InferFusedDense,
       .gradient = {.of = {"X", "W", "Bias", "Base"}, .reads = {"X", "W", "Bias", "Out"}}});
  registry.Add({.type = "fm_pairwise",
                .doc = "Each row of X is `fields` vectors: the sum of their pairs' dot products.",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .attrs = {{"fields", 1}},
                .infer = InferFmPairwise,
                .gradient = {.of = {"X"}, .reads = {"X"}}});
  registry.Add({.type = "pairwise_dots",
                .doc = "Each row of X is `fields` vectors: the dot products of their pairs, in the "
                       "order (1, 0), (2, 0), (2, 1), (3, 0) and so on.",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .attrs = {{"fields", 1}},
                .infer = InferPairwiseDots,
                .gradient = {.of = {"X"}, .reads = {"X"}}});
}

}  // namespace oarlock
