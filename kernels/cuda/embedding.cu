#include <array>

#include <absl/functional/function_ref.h>

#include "kernels/cuda/on_cuda.cuh"
#include "kernels/portable/sequence.h"

namespace oarlock::cuda {
namespace {

struct TableView {
  static TableView Of(const OpContext& op) {
    const Tensor& table = op.In(LookupTableOp::kW);
    return {table.floats(), table.shape[0], table.shape[1], DeviceOf(op).id_fault()};
  }

  OARLOCK_ANYWHERE bool Has(int64_t id) const { return id >= 0 && id < height; }
  // An id outside the table reads as zero.
  OARLOCK_ANYWHERE float Peek(int64_t id, int64_t column) const {
    return Has(id) ? values[id * width + column] : 0;
  }
  // Such an id fails the next wait.
  OARLOCK_ANYWHERE void Check(int64_t id) const {
    if (!Has(id)) *fault = {id, height};
  }
  OARLOCK_ANYWHERE float At(int64_t id, int64_t column) const {
    Check(id);
    return Peek(id, column);
  }

  const float* values;
  int64_t height;
  int64_t width;
  IdFault* fault;
};

Status Lookup(const OpContext& op) {
  const TableView table = TableView::Of(op);
  const int64_t* ids = op.In(LookupTableOp::kIds).ints();
  float* out = op.Out().floats();
  return Launch(op, op.Out().size(), [=] OARLOCK_KERNEL(int64_t i) {
    out[i] = table.At(ids[i / table.width], i % table.width);
  });
}

Status LookupGrad(const OpContext& op) {
  const Tensor* grad = op.InGrad(LookupTableOp::kW);
  if (grad == nullptr) return OkStatus();
  const Tensor& ids = op.In(LookupTableOp::kIds);
  if (grad->kind == VarKind::kSelectedRows) {
    OARLOCK_TRY(DeviceOf(op).compute().Copy(grad->row_ids, ids.data, ids.bytes()));
    return CopyFloats(op, grad, op.OutGrad());
  }
  Tensor selected = Tensor::View(op.OutGrad().floats(), {ids.size(), grad->shape[1]});
  selected.row_ids = ids.ints();
  selected.height = grad->shape[0];
  return DeviceOf(op).MergeRows(selected, grad->floats(), *op.scratch);
}

Status SequencePool(const OpContext& op) {
  if (!PoolsByAdding(op)) return portable::Pick<OnCuda>(op);
  const float* x = op.In(0).floats();
  const int64_t* offsets = op.In(0).lod[0].offsets;
  const int64_t width = Product(op.In(0).shape, 1);
  const bool average = PoolsByAverage(op);
  float* out = op.Out().floats();
  return Launch(op, op.Out().size(), [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t begin = offsets[i / width];
    const int64_t end = offsets[i / width + 1];
    float sum = 0;
    for (int64_t row = begin; row < end; ++row) sum += x[row * width + i % width];
    out[i] = sum * PoolWeight(average, end - begin);
  });
}

Status SequencePoolGrad(const OpContext& op) {
  if (!PoolsByAdding(op)) return portable::PickGrad<OnCuda>(op);
  if (op.InGrad(0) == nullptr) return OkStatus();
  const int64_t* offsets = op.In(0).lod[0].offsets;
  const int64_t width = Product(op.In(0).shape, 1);
  const bool average = PoolsByAverage(op);
  const float* out_grad = op.OutGrad().floats();
  float* grad = op.InGrad(0)->floats();
  return Launch(op, op.OutGrad().size(), [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t begin = offsets[i / width];
    const int64_t end = offsets[i / width + 1];
    const float value = out_grad[i] * PoolWeight(average, end - begin);
    for (int64_t row = begin; row < end; ++row) grad[row * width + i % width] = value;
  });
}

// Some of the table's columns.
struct Section {
  int64_t first;
  int64_t width;
};

// A section, for up to kMost of the op's features: as many as fit well in a launch's arguments. A
// launch's index is a Stack, whose column is a feature and then a column of the section.
struct Strip {
  static constexpr int64_t kMost = 48;

  struct Feature {
    const int64_t* ids;
    const int64_t* offsets;
    int64_t first_id;  // The number of ids in earlier features.
  };

  // One row's ids of a feature. Most have only one, so that is read with the offsets.
  struct Sequence {
    int64_t begin;
    int64_t end;
    int64_t first_id;
    float value;
  };

  struct Spot {
    OARLOCK_KERNEL Sequence SequenceOf(int64_t row) const {
      const int64_t begin = feature.offsets[row];
      const int64_t end = feature.offsets[row + 1];
      return {begin, end, begin < end ? feature.ids[begin] : -1, 0};
    }

    Stack stack;
    Feature feature;
    int64_t field;   // The feature's place among all of the op's.
    int64_t column;  // In the section.
  };

  OARLOCK_KERNEL Spot At(int64_t i) const {
    const Stack stack(i, rows, count * section.width);
    const int64_t own = stack.column / section.width;
    return {stack, features[own], first_field + own, stack.column % section.width};
  }

  int64_t spots() const { return Stack::Count(rows, count * section.width); }

  std::array<Feature, kMost> features;
  int64_t count;
  int64_t first_field;
  int64_t rows;
  Section section;
  bool average;
};

Status ForEachStrip(const OpContext& op, Section section,
                    absl::FunctionRef<Status(const Strip&)> run) {
  const auto features = op.Ins(LookupTableOp::kIds);
  Strip strip{
      .rows = features[0]->lod[0].sequences, .section = section, .average = PoolsByAverage(op)};
  int64_t first_id = 0;
  for (size_t k = 0; k < features.size(); ++k) {
    strip.features[strip.count++] = {features[k]->ints(), features[k]->lod[0].offsets, first_id};
    first_id += features[k]->size();
    if (strip.count < Strip::kMost && k + 1 < features.size()) continue;
    OARLOCK_TRY(run(strip));
    strip.first_field += std::exchange(strip.count, 0);
  }
  return OkStatus();
}

// A section's values once they are pooled, or their gradients: [rows, fields, width].
struct Pooled {
  static Pooled Of(const OpContext& op, float* values, int64_t width) {
    return {values, std::ssize(op.Ins(LookupTableOp::kIds)), width};
  }
  OARLOCK_KERNEL float& operator()(int64_t row, int64_t field, int64_t column) const {
    return values[(row * fields + field) * width + column];
  }

  float* values;
  int64_t fields;
  int64_t width;
};

struct Pooler {
  OARLOCK_KERNEL void operator()(int64_t i) const {
    const Strip::Spot spot = strip.At(i);
    const int64_t column = strip.section.first + spot.column;
    spot.stack.ForEachRow(
        [&](int64_t row) {
          Strip::Sequence ids = spot.SequenceOf(row);
          ids.value = table.Peek(ids.first_id, column);
          return ids;
        },
        [&](int64_t row, const Strip::Sequence& ids) {
          if (ids.begin < ids.end) table.Check(ids.first_id);
          float sum = ids.value;
          for (int64_t j = ids.begin + 1; j < ids.end; ++j)
            sum += table.At(spot.feature.ids[j], column);
          out(row, spot.field, spot.column) = sum * PoolWeight(strip.average, ids.end - ids.begin);
        });
  }

  Strip strip;
  TableView table;
  Pooled out;
};

Status Pool(const OpContext& op, int64_t first_column, Pooled out) {
  return ForEachStrip(op, {first_column, out.width}, [&](const Strip& strip) {
    return Launch(op, strip.spots(), Pooler{strip, TableView::Of(op), out});
  });
}

template <typename Gradient>
struct Unpooler {
  OARLOCK_KERNEL void operator()(int64_t i) const {
    const Strip::Spot spot = strip.At(i);
    const int64_t column = strip.section.first + spot.column;
    spot.stack.ForEachRow(
        [&](int64_t row) {
          Strip::Sequence ids = spot.SequenceOf(row);
          ids.value = gradient(row, spot.field, spot.column);
          return ids;
        },
        [&](int64_t, const Strip::Sequence& ids) {
          const float value = ids.value * PoolWeight(strip.average, ids.end - ids.begin);
          for (int64_t j = ids.begin; j < ids.end; ++j) {
            const int64_t row = spot.feature.first_id + j;
            values[row * stride + column] = value;
            if (column == 0) row_ids[row] = j == ids.begin ? ids.first_id : spot.feature.ids[j];
          }
        });
  }

  Strip strip;
  Gradient gradient;
  float* values;
  int64_t* row_ids;
  int64_t stride;
};

// Hands gradient(row, field, column) back to the ids that were pooled there, as selected rows.
template <typename Gradient>
Status Unpool(const OpContext& op, Section section, Gradient gradient) {
  const Tensor& grad = *op.InGrad(LookupTableOp::kW);
  return ForEachStrip(op, section, [&](const Strip& strip) {
    return Launch(op, strip.spots(),
                  Unpooler<Gradient>{strip, gradient, grad.floats(), grad.row_ids, grad.shape[1]});
  });
}

// Calls run(a section's first column, its part of `pooled`).
Status ForEachSection(const OpContext& op, OpContext::Slot pooled,
                      absl::FunctionRef<Status(int64_t, Pooled)> run) {
  const auto& widths = op.Attr<std::vector<int32_t>>(FusedEmbeddingPoolOp::kSections);
  int64_t column = 0;
  for (size_t k = 0; k < pooled.size(); column += widths[k++]) {
    OARLOCK_TRY(run(column, Pooled::Of(op, pooled[k]->floats(), widths[k])));
  }
  return OkStatus();
}

Status FusedEmbeddingPool(const OpContext& op) {
  return ForEachSection(op, op.Outs(),
                        [&](int64_t column, Pooled out) { return Pool(op, column, out); });
}

Status FusedEmbeddingPoolGrad(const OpContext& op) {
  if (op.InGrad(FusedEmbeddingPoolOp::kW) == nullptr) return OkStatus();
  return ForEachSection(op, op.OutGrads(), [&](int64_t column, Pooled grad) {
    return Unpool(op, {column, grad.width}, grad);
  });
}

// fused_fields saves arithmetic that a GPU has plenty of, so here it is the ops that it stands for.
struct Fields {
  using Op = FusedFieldsOp;

  static StatusOr<Fields> PoolVectors(const OpContext& op) {
    const Folded folded = {op.In(Op::kIds).lod[0].sequences, std::ssize(op.Ins(Op::kIds)),
                           op.In(Op::kW).shape[1] - 1};
    OARLOCK_ASSIGN(float* values, op.Scratch<float>(folded.outer * folded.middle * folded.inner));
    const Fields fields{folded, Pooled::Of(op, values, folded.inner)};
    OARLOCK_TRY(Pool(op, 0, fields.vectors));
    return fields;
  }

  Gemm Projection(const OpContext& op, const Tensor& out) const {
    return Gemm::Forward(Tensor::View(vectors.values, {folded.outer, folded.middle * folded.inner}),
                         false, op.In(Op::kProjection), false, out);
  }

  Folded folded;  // Rows, fields, and a vector's size.
  Pooled vectors;
};

Status FusedFields(const OpContext& op) {
  using Op = FusedFieldsOp;
  OARLOCK_ASSIGN(const Fields fields, Fields::PoolVectors(op));
  const auto [rows, count, dim] = fields.folded;
  OARLOCK_TRY(Pairwise(op, fields.vectors.values, fields.folded, op.Out(Op::kPairwise).floats(),
                       op.Out(Op::kSum).floats()));
  OARLOCK_TRY(Multiply(op, fields.Projection(op, op.Out(Op::kProjected))));
  OARLOCK_ASSIGN(float* weights, op.Scratch<float>(rows * count));
  OARLOCK_TRY(Pool(op, dim, Pooled::Of(op, weights, 1)));
  return SumMiddle(op, weights, {rows, count, 1}, op.Out(Op::kFirstOrder).floats());
}

// The gradient of a field's vector, and in the last column that of its weight.
struct FieldGradient {
  OARLOCK_KERNEL float operator()(int64_t row, int64_t field, int64_t column) const {
    // The weight's column reads its neighbour's values too, so that no read waits on a branch.
    const int64_t component = std::min(column, vectors.width - 1);
    const int64_t at = row * vectors.width + component;
    const float of_weight = first_order_grad[row];
    const float of_vector = (sum[at] - vectors(row, field, component)) * pairwise_grad[row] +
                            sum_grad[at] + through_projection(row, field, component);
    return column == component ? of_vector : of_weight;
  }

  Pooled vectors;
  Pooled through_projection;
  const float* sum;
  const float* sum_grad;
  const float* pairwise_grad;
  const float* first_order_grad;
};

Status FusedFieldsGrad(const OpContext& op) {
  using Op = FusedFieldsOp;
  OARLOCK_ASSIGN(const Fields fields, Fields::PoolVectors(op));
  const Gemm projection = fields.Projection(op, op.OutGrad(Op::kProjected));
  const float* projected_grad = op.OutGrad(Op::kProjected).floats();
  if (const Tensor* grad = op.InGrad(Op::kProjection)) {
    OARLOCK_TRY(Multiply(op, projection.GradientOfB(projected_grad, grad->floats())));
  }
  if (op.InGrad(Op::kW) == nullptr) return OkStatus();
  const auto [rows, count, dim] = fields.folded;
  OARLOCK_ASSIGN(float* back, op.Scratch<float>(rows * count * dim));
  OARLOCK_TRY(Multiply(op, projection.GradientOfA(projected_grad, back)));
  return Unpool(
      op, {0, dim + 1},
      FieldGradient{fields.vectors, Pooled::Of(op, back, dim), op.ForwardOut(Op::kSum).floats(),
                    op.OutGrad(Op::kSum).floats(), op.OutGrad(Op::kPairwise).floats(),
                    op.OutGrad(Op::kFirstOrder).floats()});
}

using Projections = FusedProjectionsOp;

// Room for the joined vectors of fused_projections, or for their gradient.
StatusOr<Tensor> JoinedVectors(const OpContext& op) {
  const int64_t rows = op.In(Projections::kIds).lod[0].sequences;
  const int64_t width = std::ssize(op.Ins(Projections::kIds)) * op.In(Projections::kW).shape[1];
  OARLOCK_ASSIGN(const float* values, op.Scratch<float>(rows * width));
  return Tensor::View(values, {rows, width});
}

Status FusedProjections(const OpContext& op) {
  OARLOCK_ASSIGN(const Tensor vectors, JoinedVectors(op));
  OARLOCK_TRY(Pool(op, 0, Pooled::Of(op, vectors.floats(), op.In(Projections::kW).shape[1])));
  for (size_t k = 0; k < op.Outs().size(); ++k) {
    const Tensor& projection = *op.Ins(Projections::kProjection)[k];
    OARLOCK_TRY(Multiply(op, Gemm::Forward(vectors, false, projection, false, *op.Outs()[k])));
  }
  return Projections::AddProductsOfX(op, [&](const Gemm& gemm) { return Multiply(op, gemm); });
}

Status FusedProjectionsGrad(const OpContext& op) {
  const int64_t dim = op.In(Projections::kW).shape[1];
  const bool to_table = op.InGrad(Projections::kW) != nullptr;
  OARLOCK_ASSIGN(const Tensor vectors, JoinedVectors(op));
  OARLOCK_ASSIGN(const Tensor back, JoinedVectors(op));
  OARLOCK_TRY(Pool(op, 0, Pooled::Of(op, vectors.floats(), dim)));
  for (size_t k = 0; k < op.OutGrads().size(); ++k) {
    const Tensor& out_grad = *op.OutGrads()[k];
    const Gemm forward =
        Gemm::Forward(vectors, false, *op.Ins(Projections::kProjection)[k], false, out_grad);
    if (const Tensor* grad = op.InGrad(Projections::kProjection, k)) {
      OARLOCK_TRY(Multiply(op, forward.GradientOfB(out_grad.floats(), grad->floats())));
    }
    Gemm to_vectors = forward.GradientOfA(out_grad.floats(), back.floats());
    to_vectors.accumulate = k > 0;
    OARLOCK_TRY(to_table ? Multiply(op, to_vectors) : OkStatus());
  }
  OARLOCK_TRY(to_table ? Unpool(op, {0, dim}, Pooled::Of(op, back.floats(), dim)) : OkStatus());
  return Projections::MultiplyBackToX(op, [&](const Gemm& gemm) { return Multiply(op, gemm); });
}

}  // namespace

void AddEmbeddingKernels(OpRegistry& registry) {
  AddKernels(registry, {{"lookup_table_v2", Lookup},
                        {"lookup_table_v2_grad", LookupGrad},
                        {"sequence_pool", SequencePool},
                        {"sequence_pool_grad", SequencePoolGrad},
                        {"fused_embedding_pool", FusedEmbeddingPool},
                        {"fused_embedding_pool_grad", FusedEmbeddingPoolGrad},
                        {"fused_fields", FusedFields},
                        {"fused_fields_grad", FusedFieldsGrad},
                        {"fused_projections", FusedProjections},
                        {"fused_projections_grad", FusedProjectionsGrad}});
}

}  // namespace oarlock::cuda
