#pragma once

#include "engine/step/replica.h"
#include "kernels/gpu.h"

namespace oarlock {

// Has the CPU check a replica on GPUs before it is trusted. The first Sum with any rows first
// computes up to 1,024 of them on both, and the first Apply first tries its update on copies of the
// weights. If more than rounding differs, that call changes nothing, and fails with kInternal and
// the name of the first op that differs.
//
// `gpus` are the replica's, and `registry` and `plan` must outlive it.
void AddSelfCheck(const OpRegistry* registry, const ModelPlan* plan, const std::vector<Gpu*>& gpus,
                  Precision precision, Replica& replica);

}  // namespace oarlock
