#pragma once

#include <map>
#include <set>
#include <string>

#include "framework/program.h"

namespace oarlock {

// Appends the ops that compute the gradient of `loss` for each parameter that it depends on, and
// returns the gradients' names by parameter. Nothing flows through `no_grad` or through variables
// marked stop_gradient.
//
// The loss's own gradient is 1, unless the block already has a variable GradName(loss). After an
// error the block is as it was.
StatusOr<std::map<std::string, std::string>> AppendBackward(
    const OpRegistry& registry, const std::string& loss, pb::BlockDesc& block,
    const std::set<std::string>& no_grad = {});

}  // namespace oarlock
