#pragma once

#include <string>

#include "master/roster.h"

namespace oarlock {

// What a job tells its user when it stops at `checkpoint` because the tables are full.
std::string FullTablesAdvice(const pb::Manifest& checkpoint, const Roster::Seats& pservers);

}  // namespace oarlock
