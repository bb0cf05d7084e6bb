#include "kernels/ops/layout.h"

#include <algorithm>

#include "kernels/cpu/kernels.h"
#include "kernels/ops/shape_checks.h"

namespace oarlock::cpu {
namespace {

enum class Direction : uint8_t { kJoin, kCut };

// Copies between `whole` and its `pieces`. A piece may be null; `sizes` then gives its shape.
Status Copy(const OpContext& op, Direction direction, const Tensor& whole, OpContext::Slot pieces,
            OpContext::Slot sizes) {
  const size_t axis = AxisOf(whole, op.Attr<int32_t>(ConcatOp::kAxis));
  const int64_t rows = Product(whole.shape, 0, axis);
  const int64_t stride = Product(whole.shape, axis);
  float* column = whole.floats();
  for (size_t i = 0; i < pieces.size(); ++i) {
    const int64_t width = Product(sizes[i]->shape, axis);
    for (int64_t row = 0; pieces[i] != nullptr && row < rows; ++row) {
      float* in_piece = pieces[i]->floats() + row * width;
      if (direction == Direction::kJoin) {
        std::copy_n(in_piece, width, column + row * stride);
      } else {
        std::copy_n(column + row * stride, width, in_piece);
      }
    }
    column += width;
  }
  return OkStatus();
}

Status Concat(const OpContext& op) {
  return Copy(op, Direction::kJoin, op.Out(), op.Ins(0), op.Ins(0));
}

Status ConcatGrad(const OpContext& op) {
  return Copy(op, Direction::kCut, op.OutGrad(), op.Outs(), op.Ins(0));
}

Status Split(const OpContext& op) {
  return Copy(op, Direction::kCut, op.In(0), op.Outs(), op.Outs());
}

Status SplitGrad(const OpContext& op) {
  if (op.InGrad(0) == nullptr) return OkStatus();
  return Copy(op, Direction::kJoin, *op.InGrad(0), op.OutGrads(), op.OutGrads());
}

}  // namespace

void AddLayoutKernels(OpRegistry& registry) {
  AddKernels(registry, {{"concat", Concat},
                        {"concat_grad", ConcatGrad},
                        {"split", Split},
                        {"split_grad", SplitGrad}});
}

}  // namespace oarlock::cpu
