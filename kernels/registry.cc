#include "kernels/registry.h"

#include "framework/placement.h"
#include "kernels/cpu/kernels.h"
#include "kernels/ops/arrays.h"
#include "kernels/ops/control.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/embedding.h"
#include "kernels/ops/fill.h"
#include "kernels/ops/image.h"
#include "kernels/ops/layout.h"
#include "kernels/ops/math.h"
#include "kernels/ops/matmul.h"
#include "kernels/ops/normalize.h"
#include "kernels/ops/sequence.h"
#include "kernels/ops/typed.h"

namespace oarlock {

OpRegistry BuiltinOps() {
  OpRegistry registry;
  for (const auto add : {AddArrayOps,
                         AddControlOps,
                         AddElementwiseOps,
                         AddEmbeddingOps,
                         AddFillOps,
                         AddImageOps,
                         AddLayoutOps,
                         AddMathOps,
                         AddMatmulOps,
                         AddNormalizeOps,
                         AddSequenceOps,
                         AddTypedOps,
                         cpu::AddElementwiseKernels,
                         cpu::AddEmbeddingKernels,
                         cpu::AddFieldsKernels,
                         cpu::AddImageKernels,
                         cpu::AddLayoutKernels,
                         cpu::AddMatmulKernels,
                         cpu::AddNormalizeKernels,
                         cpu::AddPortableKernels}) {
    add(registry);
  }
  return registry;
}

StatusOr<Placement> PlanPlacement(const pb::ProgramDesc& program) {
  static const OpRegistry* const builtin = new OpRegistry(BuiltinOps());
  return PlanPlacement(*builtin, program);
}

}  // namespace oarlock
