// The search that a trial makes, apart from the training that it takes.
#pragma once

#include <compare>
#include <functional>

#include "base/status.h"

namespace oarlock {

struct Rung {
  int epochs = 1;
  bool is_lax = false;  // The tables' penalty is a tenth of the usual one.

  auto operator<=>(const Rung&) const = default;
};

struct Ladder {
  int first_epochs = 2;
  int most_epochs = 64;
  // The held-out loss after a run, or infinity. If it is below `bar`, the
  // run of twice the epochs is the next to be asked for.
  std::function<StatusOr<double>(Rung, double bar)> loss;
  // Whether the lax penalty is worth a run. It is asked once the usual one has had its runs.
  std::function<bool()> tries_lax;
};

// Doubles or halves the epochs while that helps, and then takes the lowest point of the parabola
// through the best run and its neighbours.
StatusOr<Rung> Climb(const Ladder& ladder);

}  // namespace oarlock
