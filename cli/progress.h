#pragma once

#include <optional>
#include <set>
#include <string>

#include "proto/master.pb.h"

namespace oarlock {

// Shows a job's progress on standard error: one bar that is redrawn on a terminal, and a plain line
// every few seconds elsewhere.
class ProgressView {
 public:
  ProgressView();
  // Leaves the cursor on a clean line.
  ~ProgressView();

  const std::set<std::string>& told_warnings() const { return warnings_; }

  void Update(const pb::JobStatus& status, double now_seconds);

 private:
  struct Sample {
    double seconds;
    int64_t step;
    int64_t rows;
  };

  std::string Figures(const pb::JobStatus& status, double now_seconds);

  bool terminal_;
  std::string state_;
  std::set<std::string> warnings_;
  double shown_seconds_ = 0;
  // Rates are taken since `older_`, which trails by some seconds.
  std::optional<Sample> older_;
  Sample newer_{};
};

}  // namespace oarlock
