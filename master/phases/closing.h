#pragma once

#include "master/phases/phase.h"

namespace oarlock::phase {

// Writes the run's results, and then tells the members to exit. It cannot be called off, and no
// phase follows it. A master that has been fenced leaves the members and the folder to its
// successor.
struct Closing : Defaults {
  static constexpr std::string_view kName = "ended";

  static Status Start(JobRun& run);
};

}  // namespace oarlock::phase
