#pragma once

#include "kernels/ops/control.h"
#include "kernels/portable/arrays.h"
#include "kernels/portable/comparison.h"
#include "kernels/portable/fill.h"
#include "kernels/portable/gru.h"
#include "kernels/portable/layout.h"
#include "kernels/portable/math.h"
#include "kernels/portable/multiply_add.h"
#include "kernels/portable/reduce.h"
#include "kernels/portable/sequence.h"
#include "kernels/portable/typed.h"

namespace oarlock::portable {

template <typename On>
void AddAllKernels(OpRegistry& registry) {
  AddArrayKernels<On>(registry);
  AddFillKernels<On>(registry);
  AddLayoutKernels<On>(registry);
  AddMathKernels<On>(registry);
  AddReduceKernels<On>(registry);
  AddSequenceKernels<On>(registry);
  AddTypedKernels<On>(registry);
  AddKernels<On>(registry, {{"gru", Gru<On>}, {"gru_grad", GruGrad<On>}});
  AddKernels<On>(registry, {{"fused_comparison", Comparison<On>},
                            {"fused_comparison_grad", ComparisonGrad<On>},
                            {"fused_multiply_add", MultiplyAdd<On>},
                            {"fused_multiply_add_grad", MultiplyAddGrad<On>}});
  AddControlKernels(registry, On::kKind);
}

}  // namespace oarlock::portable
