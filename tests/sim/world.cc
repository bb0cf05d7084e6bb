#include "tests/sim/world.h"

#include <csignal>

#include "tests/support/check.h"

namespace oarlock {

bool World::Pass(const SimProcess& process) {
  fibers.Sleep(0);
  Strike();
  while (!process.crashed && fibers.NowSeconds() < process.thaw_seconds) fibers.Sleep(0.05);
  return !process.crashed;
}

bool World::IsOver() {
  if (master->crashed || master->master == nullptr) return false;
  const std::string state = Must(master->master->GetStatus({})).state();
  return state == "finished" || state == "failed" || state == "stopped";
}

void World::Strike() {
  float draw = random.Uniform(0, 1);
  if (draw >= faults.crash + faults.freeze + faults.power_cut + faults.resize || IsOver()) return;
  std::vector<SimProcess*> living;
  for (SimProcess& process : processes) {
    if (!process.crashed && !process.ended) living.push_back(&process);
  }
  if (living.empty()) return;
  SimProcess& victim = *living[random.Below(living.size())];
  const auto drawn = [&](float chance) { return (draw -= chance) < 0; };
  if (drawn(faults.crash)) {
    victim.crashed = true;
  } else if (drawn(faults.freeze)) {
    // One that has not joined would rightly take the place back when it wakes.
    victim.given_up |=
        Chance(0.5) && (victim.role == pb::MASTER || victim.caller.generation() != 0);
    victim.thaw_seconds = fibers.NowSeconds() + random.Uniform(0, 2);
  } else if (drawn(faults.power_cut)) {
    for (SimProcess* process : living) process->crashed = true;
    disk.CutPower(random);
  } else if (master->crashed || master->master == nullptr) {
    return;
  } else if (faults.resize_trainers && victim.role == pb::TRAINER && victim.index > 0 &&
             Chance(0.5)) {
    pb::StopRequest leave;
    leave.set_signal(SIGTERM);
    *leave.mutable_caller() = victim.caller;
    const auto listed = Must(master->master->GetStatus({})).processes();
    const bool first_is_there =
        !listed.empty() && listed[0].role() == pb::TRAINER && listed[0].index() == 0;
    if (first_is_there && victim.caller.generation() != 0)
      master->master->Stop(leave).IgnoreError();
  } else {
    pb::ScaleRequest scale;
    if (faults.resize_trainers) scale.set_trainers(static_cast<int>(1 + random.Below(4)));
    if (!faults.resize_trainers || Chance(0.5))
      scale.set_pservers(static_cast<int>(random.Below(4)));
    master->master->Scale(scale).IgnoreError();
  }
}

}  // namespace oarlock
