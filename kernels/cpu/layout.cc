#include "kernels/ops/layout.h"

#include <algorithm>

#include "base/simd.h"
#include "kernels/cpu/kernels.h"
#include "kernels/ops/shape_checks.h"

namespace oarlock::cpu {
namespace {

OARLOCK_CLONED void CopyRows(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                             int64_t rows, int64_t width) {
  // A call of memcpy would cost a short row more than the copy does.
  constexpr int64_t kPiece = 16;
  const bool in_pieces = width >= kPiece && width <= 64 * kPiece;
  for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    if (!in_pieces) {
      std::copy_n(from, width, to);
      continue;
    }
    for (int64_t i = 0; i < width; i += kPiece) {
      // The last piece may overlap the one before.
      const int64_t first = std::min(i, width - kPiece);
      std::memcpy(to + first, from + first, kPiece * sizeof(float));
    }
  }
}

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
    if (pieces[i] != nullptr && direction == Direction::kJoin) {
      CopyRows(pieces[i]->floats(), width, column, stride, rows, width);
    } else if (pieces[i] != nullptr) {
      CopyRows(column, stride, pieces[i]->floats(), width, rows, width);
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
