// The simulated network.
#pragma once

#include "rpc/collective.h"
#include "tests/sim/world.h"

namespace oarlock {

inline Status Lost() { return absl::UnavailableError("the message was lost"); }

inline bool Answers(World& world, const SimProcess& process) {
  return !process.crashed && !process.ended && world.fibers.NowSeconds() >= process.thaw_seconds;
}

std::unique_ptr<MasterApi> LinkToMaster(World& world, SimProcess& process);
std::unique_ptr<TableTransport> LinkToTables(World& world, SimProcess& process,
                                             const pb::LoadTask& task, StillWanted wanted);
// It can end on some ranks and fail on others, as a real one can.
StatusOr<std::unique_ptr<Collective>> LinkToGroup(World& world, SimProcess& process,
                                                  const Group& group);

}  // namespace oarlock
