#pragma once

#include "engine/step/replica.h"
#include "kernels/gpu.h"

namespace oarlock {

// Has the CPU check a replica on GPUs before it is trusted. The first Backward with any rows first
// computes up to 1,024 of them on both, and the first Apply first tries its update on copies of the
// weights. If more than rounding differs, that call changes nothing, and fails with kInternal and
// the name of the first op that differs.
//
// `inner` owns `gpus`, and `registry` and `plan` must outlive the result.
std::unique_ptr<Replica> WithSelfCheck(const OpRegistry* registry, const ModelPlan* plan,
                                       std::unique_ptr<Replica> inner, std::vector<Gpu*> gpus,
                                       Precision precision);

}  // namespace oarlock
