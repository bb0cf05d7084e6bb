#pragma once

#include <map>
#include <string>

#include "master/master.h"

namespace oarlock {

// The chance of each fault at every message and write.
struct Faults {
  float lost = 0;
  float repeated = 0;  // Some of the repeats come late.
  float crash = 0;     // Of any one process.
  float freeze = 0;    // Of any one, for up to 2 s. Half of them are replaced meanwhile.
  float power_cut = 0;
  float resize = 0;
  // Whether trainers are resized too: scaled, told to leave, and replaced late.
  bool resize_trainers = false;
};

struct Outcome {
  Status error;
  pb::Manifest checkpoint;
  // Read back from the checkpoint's parts: the first weight of each row, by key.
  std::map<uint64_t, float> weights;
  std::string rejected;
  std::string metrics;
  std::string summary;
};

// Runs a whole job on the calling thread: the real Master, Pservers, Trainers and Members, with a
// simulated clock, network, disk and scheduler.
Outcome SimulateJob(const MasterConfig& config, uint64_t seed, Faults faults);

}  // namespace oarlock
