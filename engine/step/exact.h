// What exact training adds to a trainer: see engine/step/lane_tree.h.
#pragma once

#include "engine/step/lane_tree.h"
#include "engine/step/replica.h"

namespace oarlock {

// Sums the trainers' values in `order`. `inner` only gathers them: it must take `trainers` times as
// many values, each trainer's beside zeros in the others' places, which no order of summing
// changes.
std::unique_ptr<Collective> SumInOrder(std::unique_ptr<Collective> inner, int rank, int trainers,
                                       SumOrder order);

// Runs any replica one lane at a time, and sums the lanes on the threads of `pool`. That and `plan`
// must outlive it.
std::unique_ptr<Replica> LaneByLane(const ModelPlan* plan, std::unique_ptr<Replica> inner,
                                    ThreadPool* pool);

}  // namespace oarlock
