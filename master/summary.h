// summary.json: what a run leaves for people and scripts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "master/ledger.h"
#include "master/timeline.h"
#include "metrics/evaluation.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

inline std::string SummaryPath(const std::string& job_dir) { return job_dir + "/summary.json"; }

struct Summary {
  std::string state;
  Status error;
  // Has no parts if nothing was committed.
  pb::Manifest checkpoint;
  std::vector<std::string> warnings;
  double samples_per_second = 0;
  pb::EvaluationResult eval;
  bool stopped_early = false;

  std::optional<Staleness> staleness;
  int64_t checkpoints = 0;

  // From the trainers' reports.
  double longest_step_seconds = 0;
  double longest_pause_seconds = 0;
  bool saw_positive = false;
  bool saw_negative = false;

  void Note(const pb::Report& report);
  std::string ToJson(const Timeline& timeline) const;
};

}  // namespace oarlock
