#pragma once

#include "framework/placement.h"
#include "proto/job.pb.h"

namespace oarlock {

// Threads and trainers split a batch, so a program whose rows affect each other would train
// differently on each number of them. This refuses it, and names the op. Only these may couple
// rows: a mean over the rows that reaches the loss linearly, an op with running statistics, which a
// job runs a lane at a time, and the count of a recurrence's steps.
//
// `program` is a forward program that has passed CheckProgram, and `placement` is its own.
Status CheckRowsAreIndependent(const OpRegistry& registry, const pb::ProgramDesc& program,
                               const Placement& placement, const pb::DataConfig& data);

}  // namespace oarlock
