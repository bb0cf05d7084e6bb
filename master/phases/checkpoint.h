// The two phases for which a checkpoint holds training up. Its parts are written afterwards, beside
// later phases, and JobRun::AcceptPart commits it.
#pragma once

#include <memory>

#include "master/phases/phase.h"

namespace oarlock::phase {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): see Defaults.

// The pservers come to the job's step and count their changes, while the master stores the ids.
struct Measuring : Defaults {
  static constexpr std::string_view kName = "checkpoint";

  Status Start(JobRun& run);
  static Status Accept(JobRun& run, Seat& seat, const pb::Task& task, const pb::TaskResult& result);
  Status Finish(JobRun& run) const;

  // Has only the parts of ids and the length of rejected.tsv.
  std::shared_ptr<pb::Manifest> stored;
};

// The members cut off the state that they are to write.
struct Cutting : Defaults {
  static constexpr std::string_view kName = "checkpoint";

  static Status Start(JobRun& run);
  // A member that is called off may never make its cut.
  static void Cancel(JobRun& run) { run.saver.Abandon(); }
};

// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace oarlock::phase
