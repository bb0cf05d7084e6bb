// How often each feature is missing or new in training is measured on a few steps of the first
// epoch over each partition, before they are trained. Later epochs would find every key known.
#pragma once

#include <cstdint>

#include "proto/data.pb.h"

namespace oarlock {

// For the steps of that epoch, from 0: the first eight, and then four each time their count
// doubles.
bool IsCoverageStep(int64_t step);

// Adds one step's counts, and fades the earlier ones. So the later half of the epoch so far has
// three quarters of the weight, and the first steps, when the model knew little, soon have none.
void FadeIn(const pb::Coverage& step, pb::Coverage& sum);

}  // namespace oarlock
