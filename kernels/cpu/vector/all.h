#pragma once

#include "kernels/cpu/vector/dots.h"
#include "kernels/cpu/vector/picks.h"
#include "kernels/cpu/vector/products.h"

namespace oarlock::cpu::vector {

template <typename Set>
inline constexpr VectorRoutines kRoutines = {.instruction_set = Set::kName,
                                             .multiply = Multiply<Set>,
                                             .gather = Gather<Set>,
                                             .scatter = Scatter<Set>,
                                             .dots = Dots<Set>,
                                             .dots_grad = DotsGrad<Set>};

}  // namespace oarlock::cpu::vector
