#pragma once

#include <string>

#include "framework/program.h"

namespace oarlock {

// Whether the ops of the block keep the variable within [0, 1], whatever the rows and the weights.
// It follows sigmoid, softmax, tanh and clip through sums, products and ops that only move numbers.
// So it never accepts what can lie outside, but misses some variables that cannot.
bool IsProbability(const pb::BlockDesc& block, const std::string& name);

}  // namespace oarlock
