#include <cstring>

#include "kernels/cuda/bf16_copies.h"
#include "kernels/cuda/launch.cuh"

namespace oarlock::cuda {
namespace {

using Matrix = Bf16Copies::Matrix;

// To the nearest, and to even on a tie.
OARLOCK_ANYWHERE uint16_t ToBfloat16(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

Status Round(CudaDevice& device, const Matrix& matrix, uint16_t* rounded) {
  const float* values = matrix.values;
  const int64_t columns = matrix.columns;
  // Two at a time, as stores of 16 bits are slow.
  return WriteMatrix(device, reinterpret_cast<uint32_t*>(rounded), matrix.rows,
                     Bf16Copies::Stride(columns) / 2,
                     [=] OARLOCK_KERNEL(int64_t row, int64_t pair) -> uint32_t {
                       const auto at = [&](int64_t column) -> uint32_t {
                         return ToBfloat16(column < columns ? values[row * columns + column] : 0);
                       };
                       return at(2 * pair) | at(2 * pair + 1) << 16;
                     });
}

// The floats that cover a tensor of any type. `tensor` may be null.
Matrix MemoryOf(const Tensor* tensor) {
  if (tensor == nullptr || !tensor->has_memory()) return {};
  const size_t floats = (tensor->bytes() + sizeof(float) - 1) / sizeof(float);
  return {tensor->floats(), 1, static_cast<int64_t>(floats)};
}

bool Contains(const Matrix& whole, const Matrix& part) {
  return whole.values <= part.values && part.end() <= whole.end();
}

bool IsInput(const OpContext& op, const Matrix& matrix) {
  for (const std::vector<Tensor*>& slot : op.inputs) {
    for (const Tensor* input : slot) {
      if (Contains(MemoryOf(input), matrix)) return true;
    }
  }
  return false;
}

}  // namespace

void Bf16Copies::BeginRun() {
  lasting_.clear();
  transient_.clear();
  memory_.Reset();
}

void Bf16Copies::EndOp(const OpContext& op) {
  DropIfOverwritten();
  // An op that allocates takes fresh memory, or passes its inputs' on.
  if (op.def->allocates || (lasting_.empty() && transient_.empty())) return;
  for (const std::vector<Tensor*>& slot : op.outputs) {
    for (const Tensor* output : slot) {
      const Matrix written = MemoryOf(output);
      DropLasting(written);
      for (const Copy& copy : transient_) {
        if (Contains(written, copy.source)) AddLasting(copy);
      }
    }
  }
}

void Bf16Copies::EndProduct(const Gemm& gemm) {
  const Matrix written{gemm.c, gemm.m, gemm.n};
  std::erase_if(transient_, [&](const Copy& copy) {
    return copy.source.values < written.end() && written.values < copy.source.end();
  });
  selections_ = device_->selections();
}

StatusOr<const uint16_t*> Bf16Copies::Of(const OpContext& op, const Matrix& matrix) {
  const bool lasts = IsInput(op, matrix);
  if (lasts) {
    const auto known = lasting_.find(matrix.values);
    if (known != lasting_.end() && known->second.source == matrix) return known->second.rounded;
  } else {
    for (const Copy& known : transient_) {
      if (known.source == matrix) return known.rounded;
    }
  }
  OARLOCK_ASSIGN(uint16_t* rounded, memory_.Take<uint16_t>(matrix.rows * Stride(matrix.columns)));
  OARLOCK_TRY(Round(*device_, matrix, rounded));
  if (lasts) {
    AddLasting({matrix, rounded});
  } else {
    transient_.push_back({matrix, rounded});
  }
  return rounded;
}

void Bf16Copies::DropIfOverwritten() {
  if (device_->selections() != selections_) transient_.clear();
}

void Bf16Copies::DropLasting(const Matrix& overlapped) {
  auto first = lasting_.lower_bound(overlapped.values);
  if (first != lasting_.begin() && std::prev(first)->second.source.end() > overlapped.values) {
    --first;
  }
  lasting_.erase(first, lasting_.lower_bound(overlapped.end()));
}

void Bf16Copies::AddLasting(const Copy& copy) {
  DropLasting(copy.source);
  lasting_.emplace(copy.source.values, copy);
}

}  // namespace oarlock::cuda
