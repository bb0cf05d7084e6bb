#pragma once

#include "engine/step/replica.h"
#include "kernels/gpu.h"

namespace oarlock {

// Smaller buckets start their all-reduce earlier in the backward pass, and each costs a round.
inline constexpr size_t kBucketFloats = size_t{1} << 18;

std::vector<Gpu*> PointersTo(const std::vector<std::unique_ptr<Gpu>>& gpus);

// As MakeCpuReplica, on `gpus`. `registry` must have their kernels. Rows that go by lane are summed
// on the threads of `pool`, and any others on the GPUs.
StatusOr<std::unique_ptr<Replica>> MakeGpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense,
                                                  std::vector<std::unique_ptr<Gpu>> gpus,
                                                  ThreadPool* pool, bool exact = false,
                                                  size_t bucket_floats = kBucketFloats);

}  // namespace oarlock
