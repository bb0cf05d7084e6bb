#pragma once

#include "proto/master.pb.h"
#include "rpc/access.h"
#include "rpc/table_calls.h"

namespace oarlock {

// A trainer's links to the pservers of a load task. Each goes through shared memory if the pserver
// can be reached that way and the job allows it, and over gRPC otherwise. It logs the choice.
std::unique_ptr<TableTransport> ConnectPservers(const pb::LoadTask& task, const Access& access,
                                                const StillWanted& wanted);

}  // namespace oarlock
