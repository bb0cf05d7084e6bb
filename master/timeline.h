#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "proto/master.pb.h"

namespace oarlock {

// Where a run's time goes: in the master's phases, and in the phases of the trainers' steps. Not
// thread-safe.
class Timeline {
 public:
  explicit Timeline(double now_seconds)
      : start_seconds_(now_seconds), entered_seconds_(now_seconds) {}

  // The job is in `phase` from now on. Its text must be a constant.
  void Enter(std::string_view phase, double now_seconds);
  void AddReport(const pb::Caller& trainer, const pb::Report& report);
  void AddSpans(const pb::Caller& trainer, const pb::Notes& notes, double now_seconds);

  // The summary's `time`.
  nlohmann::ordered_json Totals() const;
  // In Chrome's trace format.
  std::string Trace() const;

 private:
  struct Stretch {
    std::string_view phase;
    double begin_seconds;
    double end_seconds;
  };
  struct Process {
    int index = 0;
    std::vector<double> seconds;  // By StepPhase.
    std::vector<pb::Notes::Span> spans;
    // From its clock to the master's: the least that a message's times have differed.
    double offset_seconds = INFINITY;
  };

  Process& ProcessOf(const pb::Caller& trainer);

  double start_seconds_;
  std::string_view phase_ = "starting";
  double entered_seconds_;
  std::map<std::string_view, double> seconds_;
  std::vector<Stretch> stretches_;
  std::map<uint64_t, Process> processes_;  // By incarnation.
};

}  // namespace oarlock
