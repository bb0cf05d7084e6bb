#pragma once

#include <string>

#include "master/master.h"

namespace oarlock {

// The chance that each message meets a fault.
struct Faults {
  float lost = 0;
  float repeated = 0;
  float crash = 0;  // Of any one process, which is then started again.
};

struct Outcome {
  Status error;
  pb::Manifest checkpoint;
  int crashes = 0;
};

// Runs a whole job on the calling thread: the real Master, Pservers, Trainers and Members, with a
// simulated clock and network.
Outcome SimulateJob(const MasterConfig& config, uint64_t seed, Faults faults);

}  // namespace oarlock
