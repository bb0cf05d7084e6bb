#pragma once

#include "rpc/collective.h"
#include "rpc/member.h"

namespace oarlock {

// The trainers of a term, who find each other through the master.
Group MakeGroup(const pb::Term& term, const pb::LoadTask& task, Member* member, Clock* clock);

}  // namespace oarlock
