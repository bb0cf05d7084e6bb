#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "launch/site.h"
#include "preflight/preflight.h"

namespace oarlock {

// "master", or such as "trainer-0".
std::string ProcessName(const pb::ProcessStatus& place);
// How long a launcher and a process of its job wait for each other. A replacement must still come
// within the grace period.
inline double MostSilentSeconds(const pb::RecoveryConfig& limits) {
  return std::min(limits.silence_seconds(), limits.grace_seconds() / 2);
}

// One place's process, through its restarts. It owns the process, and kills it when destroyed.
// `config` and `site` must outlive it. Only the thread that may call the site may call it. After a
// failed Start or Bury it has no process.
class Supervised {
 public:
  // `check_seconds` is how long it is expected to check the job before it can be seen.
  Supervised(const MasterConfig& config, Site* site, pb::ProcessStatus place,
             double check_seconds = 0);

  // Does nothing for a moment after a host was out of reach.
  Status Start(std::vector<std::string> arguments, int pservers);
  // Null unless it was started, and has not been found dead.
  Process* child() const { return child_.get(); }
  bool IsAmong(const pb::JobStatus& status) const;
  // Takes note of the child's end. An error once it has died too often with no progress in between,
  // or twice for lack of memory or threads.
  Status Bury(Process::End end);
  void NoteProgress() { deaths_ = 0; }
  // Kills the child if it has not been seen for too long.
  void Watch(bool seen);
  std::string Describe(Process::End end) const;

 private:
  const MasterConfig& config_;
  Site* site_;
  pb::ProcessStatus place_;
  std::unique_ptr<Process> child_;
  SystemClock clock_;
  double watched_seconds_ = 0;
  double seen_seconds_ = 0;
  bool was_seen_ = false;
  double most_start_seconds_;
  bool was_killed_starting_ = false;
  int deaths_ = 0;
  int shortages_ = 0;
  double first_death_seconds_ = 0;
  double start_seconds_ = 0;  // The earliest time for the next start.
};

// The trainers and pservers that this process starts: one for each place in the job.
// It owns them, and kills them when destroyed. `config` and `site` must outlive it. Only the thread
// that may call the site may call it. An error means that the job must end; the other processes
// keep running until then.
class Supervisor {
 public:
  // With `has_first_trainer`, this process is trainer 0 itself.
  Supervisor(const MasterConfig& config, Site* site, bool has_first_trainer)
      : config_(config), site_(site), has_first_trainer_(has_first_trainer) {}

  // Collects the children that have ended. Call it before asking for the status that goes to Fill.
  Status Collect();
  // Starts a process for each place that has none, and kills those that have fallen silent. Returns
  // whether the job has come further than ever.
  StatusOr<bool> Fill(const pb::JobStatus& status);
  // Gives the children a moment to end by themselves.
  void AwaitEnd();

 private:
  const MasterConfig& config_;
  Site* site_;
  bool has_first_trainer_;
  std::map<std::string, Supervised> members_;
  int64_t furthest_step_ = 0;
};

}  // namespace oarlock
