// fused_fields and fused_projections. FieldGroup says how they save arithmetic.
#include <algorithm>

#include "base/simd.h"
#include "kernels/cpu/field_group.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/with_width.h"
#include "kernels/ops/embedding.h"

namespace oarlock::cpu {
namespace {

using Op = FusedFieldsOp;

// An item's weight and its vector's squared norm; or a row's sums, or the gradients, of those two.
using Terms = float __attribute__((vector_size(2 * sizeof(float))));

OARLOCK_INLINE float SquaredNorm(const float* vector, int64_t dim) {
  simd::Four squares = {};
  int64_t i = 0;
  for (; i + 4 <= dim; i += 4) {
    const simd::Four values = *reinterpret_cast<const simd::Four*>(vector + i);
    squares += values * values;
  }
  float sum = (squares[0] + squares[2]) + (squares[1] + squares[3]);
  for (; i < dim; ++i) sum += vector[i] * vector[i];
  return sum;
}

// `of_items` is scratch.
OARLOCK_CLONED void AddTerms(const FieldGroup& group, int64_t dim, Terms* __restrict of_items,
                             Terms* __restrict of_rows) {
  const float* vectors = group.vectors();
  const float* weights = group.weights();
  WithWidth<16, 64>(dim, [=, items = group.items()](auto width) __attribute__((always_inline)) {
    for (int64_t item = 0; item < items; ++item)
      of_items[item] =
          Terms{weights[item], SquaredNorm(vectors + item * WholeVectors(width), width)};
  });
  const auto [picked, fields, rows] = group.picks();
  for (int64_t field = 0; field < fields; ++field) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; ++row) of_rows[row] += of_items[picked[field * rows + row]];
  }
}

OARLOCK_CLONED Status FusedFields(const OpContext& op) {
  const Tensor& sums = op.Out(Op::kSum);
  const int64_t rows = sums.shape[0];
  const int64_t dim = sums.shape[1];
  OARLOCK_ASSIGN(FieldGroup group, FieldGroup::Create(op, dim));
  OARLOCK_ASSIGN(Terms * of_items, op.Scratch<Terms>(group.most_items()));
  OARLOCK_ASSIGN(Terms * of_rows, op.Scratch<Terms>(rows));
  std::fill_n(of_rows, rows, Terms{});
  while (group.Next()) {
    OARLOCK_TRY(group.Project(op.In(Op::kProjection), op.Out(Op::kProjected)));
    WidestRoutines().gather(group.picks(), group.vectors(), {sums.floats(), dim, dim},
                            !group.is_first());
    AddTerms(group, dim, of_items, of_rows);
  }
  float* first_order = op.Out(Op::kFirstOrder).floats();
  float* pairwise = op.Out(Op::kPairwise).floats();
  for (int64_t row = 0; row < rows; ++row) {
    first_order[row] = of_rows[row][0];
    pairwise[row] = (SquaredNorm(sums.floats() + row * dim, dim) - of_rows[row][1]) / 2;
  }
  return OkStatus();
}

// Sets `weight_grads`, and sets `vector_grads` to what each vector's own square gives. `of_items`
// is scratch.
OARLOCK_CLONED void TermGrads(const FieldGroup& group, int64_t dim, const Terms* __restrict of_rows,
                              Terms* __restrict of_items, float* vector_grads,
                              float* weight_grads) {
  const auto [picked, fields, rows] = group.picks();
  const int64_t items = group.items();
  std::fill_n(of_items, items, Terms{});
  // With the fields innermost, an item that most rows pick does not hold up the others.
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t field = 0; field < fields; ++field)
      of_items[picked[field * rows + row]] += of_rows[row];
  }
  const float* vectors = group.vectors();
  WithWidth<16, 64>(WholeVectors(dim), [=](auto width) __attribute__((always_inline)) {
    for (int64_t item = 0; item < items; ++item) {
      weight_grads[item] = of_items[item][0];
      simd::Scale(vector_grads + item * width, vectors + item * width, of_items[item][1], width);
    }
  });
}

OARLOCK_CLONED Status FusedFieldsGrad(const OpContext& op) {
  const Tensor& sums = op.ForwardOut(Op::kSum);
  const int64_t rows = sums.shape[0];
  const int64_t dim = sums.shape[1];
  OARLOCK_ASSIGN(FieldGroup group, FieldGroup::Create(op, dim));
  OARLOCK_ASSIGN(Terms * of_items, op.Scratch<Terms>(group.most_items()));
  OARLOCK_ASSIGN(Terms * of_rows, op.Scratch<Terms>(rows));
  OARLOCK_ASSIGN(float* sum_grads, op.Scratch<float>(rows * dim));
  OARLOCK_ASSIGN(float* vector_grads, op.Scratch<float>(group.most_items() * WholeVectors(dim)));
  OARLOCK_ASSIGN(float* weight_grads, op.Scratch<float>(group.most_items()));
  const float* first_order_grad = op.OutGrad(Op::kFirstOrder).floats();
  const float* pairwise_grad = op.OutGrad(Op::kPairwise).floats();
  for (int64_t row = 0; row < rows; ++row) {
    of_rows[row] = Terms{first_order_grad[row], -pairwise_grad[row]};
    simd::Scale(sum_grads + row * dim, sums.floats() + row * dim, pairwise_grad[row], dim);
  }
  simd::Add(sum_grads, op.OutGrad(Op::kSum).floats(), rows * dim);

  Tensor* table_grad = op.InGrad(Op::kW);
  while (group.Next()) {
    if (table_grad != nullptr) {
      TermGrads(group, dim, of_rows, of_items, vector_grads, weight_grads);
      WidestRoutines().scatter(group.picks(), {sum_grads, dim, dim}, vector_grads);
    }
    OARLOCK_TRY(group.ProjectBack(op.In(Op::kProjection), op.OutGrad(Op::kProjected),
                                  op.InGrad(Op::kProjection),
                                  table_grad != nullptr ? vector_grads : nullptr));
    if (table_grad != nullptr) group.AppendRows(vector_grads, weight_grads, *table_grad);
  }
  return OkStatus();
}

using Projections = FusedProjectionsOp;

Status FusedProjections(const OpContext& op) {
  const auto projections = op.Ins(Projections::kProjection);
  OARLOCK_ASSIGN(FieldGroup group, FieldGroup::Create(op, op.In(Projections::kW).shape[1]));
  while (group.Next()) {
    for (size_t k = 0; k < projections.size(); ++k) {
      OARLOCK_TRY(group.Project(*projections[k], *op.Outs()[k]));
    }
  }
  return Projections::AddProductsOfX(op, [](const Gemm& gemm) { return Multiply(gemm); });
}

Status FusedProjectionsGrad(const OpContext& op) {
  const auto projections = op.Ins(Projections::kProjection);
  const int64_t dim = op.In(Projections::kW).shape[1];
  OARLOCK_ASSIGN(FieldGroup group, FieldGroup::Create(op, dim));
  Tensor* table_grad = op.InGrad(Projections::kW);
  float* vector_grads = nullptr;
  if (table_grad != nullptr) {
    OARLOCK_ASSIGN(vector_grads, op.Scratch<float>(group.most_items() * WholeVectors(dim)));
  }
  while (group.Next()) {
    if (table_grad != nullptr) std::fill_n(vector_grads, group.items() * WholeVectors(dim), 0.0F);
    for (size_t k = 0; k < projections.size(); ++k) {
      OARLOCK_TRY(group.ProjectBack(*projections[k], *op.OutGrads()[k],
                                    op.InGrad(Projections::kProjection, k), vector_grads));
    }
    if (table_grad != nullptr) group.AppendRows(vector_grads, nullptr, *table_grad);
  }
  return Projections::MultiplyBackToX(op, [](const Gemm& gemm) { return Multiply(gemm); });
}

}  // namespace

void AddFieldsKernels(OpRegistry& registry) {
  AddKernels(registry, {{"fused_fields", FusedFields},
                        {"fused_fields_grad", FusedFieldsGrad},
                        {"fused_projections", FusedProjections},
                        {"fused_projections_grad", FusedProjectionsGrad}});
}

}  // namespace oarlock::cpu
