// metrics.jsonl, and the same points as a TensorBoard event file. The first is the record, and the
// second is made anew from it whenever points are dropped.
#pragma once

#include <memory>
#include <string>

#include <absl/functional/function_ref.h>
#include <nlohmann/json_fwd.hpp>

#include "base/clock.h"
#include "base/storage.h"
#include "proto/data.pb.h"

namespace oarlock {

// After an error, it writes nothing until the next Rewind. Not thread-safe.
class MetricsLog {
 public:
  MetricsLog(Storage* storage, Clock* clock, std::string job_dir)
      : storage_(storage), clock_(clock), dir_(std::move(job_dir)) {}

  // Drops the points after `step`, and a loss at that step that only marked the end of a run.
  Status Rewind(int64_t step, int64_t log_steps);

  // A step that is not after the last one's is passed over.
  Status AddLoss(int64_t step, double loss, double lr_factor);
  // It replaces an earlier one of the same step.
  Status AddEvaluation(int64_t step, const pb::EvaluationResult& result);

  Status Sync();

 private:
  using Json = nlohmann::ordered_json;

  Status Rewrite(absl::FunctionRef<bool(int64_t step, bool is_loss)> keeps);
  StatusOr<std::unique_ptr<FileWriter>> ReplaceEvents(const std::string& events);
  Status Append(const Json& line);

  Storage* storage_;
  Clock* clock_;
  std::string dir_;
  std::unique_ptr<FileWriter> lines_;
  std::unique_ptr<FileWriter> events_;
  int64_t loss_step_ = -1;  // Of the last point of each kind.
  int64_t evaluation_step_ = -1;
};

}  // namespace oarlock
