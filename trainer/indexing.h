#pragma once

#include "rpc/member.h"
#include "trainer/env.h"

namespace oarlock {

// Carries out an index task, unless its file was indexed ahead and has not changed since.
StatusOr<pb::FileIndex> Index(const TrainerEnv& env, const pb::Task& task, Member& member);

// Starts on the files that a train task says are likely to come next, if the environment can.
void StartIndexingAhead(const TrainerEnv& env, const pb::Task& task);

}  // namespace oarlock
