#pragma once

#include "framework/program.h"
#include "proto/job.pb.h"

namespace oarlock {

// A job evaluates and serves the columns of `prediction` under the names of data.label, in order.
// This refuses a program that trains them on other labels or does not show on which, and one whose
// prediction reads a label or the weight. `program` is a forward program that has passed
// CheckProgram.
Status CheckPredictedLabels(const pb::ProgramDesc& program, const pb::DataConfig& data);

}  // namespace oarlock
