#include "kernels/registry.h"

#include "kernels/cpu/kernels.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/embedding.h"
#include "kernels/ops/fill.h"
#include "kernels/ops/layout.h"
#include "kernels/ops/matmul.h"

namespace oarlock {

OpRegistry BuiltinOps() {
  OpRegistry registry;
  for (const auto add :
       {AddElementwiseOps, AddEmbeddingOps, AddFillOps, AddLayoutOps, AddMatmulOps,
        cpu::AddElementwiseKernels, cpu::AddEmbeddingKernels, cpu::AddFieldsKernels,
        cpu::AddFillKernels, cpu::AddLayoutKernels, cpu::AddMatmulKernels}) {
    add(registry);
  }
  return registry;
}

}  // namespace oarlock
