// The all-reduce of exact training: see engine/plan/lane_tree.h.
#pragma once

#include <memory>

#include "engine/plan/lane_tree.h"
#include "rpc/collective.h"

namespace oarlock {

// Sums the trainers' values in `order`. `inner` only gathers them, and must take `trainers` times
// as many values. Each trainer gives it zeros in the others' places, so the order in which `inner`
// sums changes no bit.
std::unique_ptr<Collective> SumInOrder(std::unique_ptr<Collective> inner, int rank, int trainers,
                                       SumOrder order);

}  // namespace oarlock
