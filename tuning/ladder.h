// The search that a trial makes, apart from the training that it takes.
#pragma once

#include <compare>
#include <functional>

#include "base/status.h"

namespace oarlock {

struct Rung {
  int epochs = 1;
  int laxness = 0;  // The tables' penalty is the usual one, divided by ten this many times.

  auto operator<=>(const Rung&) const = default;
};

struct Ladder {
  int first_epochs = 2;
  int most_epochs = 64;
  // The held-out loss after a run, or infinity. If it is below `bar`, the
  // run of twice the epochs is the next to be asked for.
  std::function<StatusOr<double>(Rung, double bar)> loss;
  // The most that is worth a run. It is asked once the usual penalty has had its runs.
  std::function<int()> most_laxness;
};

// Doubles or halves the epochs while that helps, and then takes the lowest point of the parabola
// through the best run and its neighbours.
StatusOr<Rung> Climb(const Ladder& ladder);

}  // namespace oarlock
