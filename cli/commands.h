// The commands, apart from their flags. Each returns the exit status, or an error. Results go to
// standard output, and all else to standard error.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace oarlock {

struct InitOptions {
  std::vector<std::string> files;
  std::string label;
  std::string objective;
  std::vector<std::string> positive;
  std::string max_bad_rows;
  std::string date_order;
};
StatusOr<int> InitCommand(const InitOptions& options);

struct ScoreOptions {
  std::string dir;
  std::vector<std::string> files;
  int threads = 0;
  std::string device = "cpu";
  std::vector<std::string> skipped_passes;
  bool cold_start = false;
  std::string max_bad_rows;  // Empty for the job's own.

  // Of predict.
  std::vector<std::string> kept;
  std::vector<std::string> outputs;
  std::string out;
  std::string shard;

  // Of eval.
  bool json = false;
  std::string by;
  std::string baseline;
  std::map<std::string, double> thresholds;  // By metric.
  int64_t least_slice_rows = 0;
};
StatusOr<int> PredictCommand(const ScoreOptions& options);
StatusOr<int> EvalCommand(const ScoreOptions& options);

struct InspectOptions {
  std::string path;
  bool verify = false;
  bool values = false;
  bool graphviz = false;
};
StatusOr<int> InspectCommand(const InspectOptions& options);

}  // namespace oarlock
