#pragma once

#include "engine/step/replica.h"
#include "kernels/gpu.h"

namespace oarlock {

// Smaller buckets start their all-reduce earlier in the backward pass, and each costs a round.
inline constexpr size_t kBucketFloats = size_t{1} << 18;

// Those of `rows` that a replica gives to GPU number `index`.
Range ShareOfGpu(const ModelPlan& plan, Range rows, size_t gpus, size_t index);

std::vector<Gpu*> PointersTo(const std::vector<std::unique_ptr<Gpu>>& gpus);

// Gives each of `gpus` an equal share of a step's rows. `registry` must have their kernels, and it
// and `plan` must outlive the replica.
StatusOr<std::unique_ptr<Replica>> MakeGpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense,
                                                  std::vector<std::unique_ptr<Gpu>> gpus,
                                                  size_t bucket_floats = kBucketFloats);

}  // namespace oarlock
