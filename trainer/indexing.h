#pragma once

#include "data/features/side_table.h"
#include "trainer/env.h"

namespace oarlock {

// Indexes the task's files on the pool's threads, except those that were indexed ahead and have not
// changed since. If several fail, the error is that of the first in the list.
Status Index(const TrainerEnv& env, const pb::Task& task, const StillWanted& wanted,
             pb::TaskResult& result, const SideTables& tables = {});

// Replaces `tables` by those that an index task names, if it names any.
Status ReadTablesToMeasure(const TrainerEnv& env, const pb::Task& task, SideTables& tables);

// Starts on the files that a train task says are likely to come next, if the environment can.
void StartIndexingAhead(const TrainerEnv& env, const pb::Task& task);

}  // namespace oarlock
