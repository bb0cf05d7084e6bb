// The simulated machines, and the faults that befall them.
#pragma once

#include <deque>
#include <map>

#include "kernels/registry.h"
#include "pserver/pserver.h"
#include "tests/sim/cluster.h"
#include "tests/sim/disk.h"
#include "tests/sim/fibers.h"

namespace oarlock {

// A crashed process is cut off from the network and the disk, and unwinds on its own.
struct SimProcess {
  pb::Role role;
  int index = 0;
  bool crashed = false;
  bool ended = false;
  bool given_up = false;  // By the scheduler, which starts another in its place.
  double thaw_seconds = 0;
  std::unique_ptr<Storage> storage;
  std::unique_ptr<Master> master;
  std::unique_ptr<Pserver> pserver;
  pb::Caller caller;  // Once it has joined.
};

struct World {
  World(const MasterConfig& config, uint64_t seed, Faults faults)
      : config(config),
        faults(faults),
        all_reduces(seed % 5 < 2),
        fibers(seed),
        random({seed, 1}),
        disk(config.job_dir) {}

  bool Chance(float chance) { return random.Uniform(0, 1) < chance; }
  // Lets a moment pass, in which anything may happen. False if the process has crashed.
  bool Pass(const SimProcess& process);
  // One message's trip. False if it does not arrive.
  bool Carry(const SimProcess& process) { return Pass(process) && !Chance(faults.lost); }
  bool IsOver();
  void Strike();

  const MasterConfig& config;
  Faults faults;
  bool all_reduces;  // As for a large network. The sums have the order of the pservers' own.
  Fibers fibers;
  Random random;
  Disk disk;
  OpRegistry ops = BuiltinOps();
  ThreadPool pool{1};
  std::deque<SimProcess> processes;  // A pserver's address is its position here.
  SimProcess* master = nullptr;
  std::map<std::string, std::map<int, std::vector<float>>> rounds;  // Of all-reduces, by rank.
};

}  // namespace oarlock
