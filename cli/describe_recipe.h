#pragma once

#include <string>

#include "proto/job.pb.h"

namespace oarlock {

// The lines of `inspect` for the labels, the weight, the negative rate, and each feature that has
// settings or fitted values.
std::string DescribeRecipe(const pb::DataConfig& data);

}  // namespace oarlock
