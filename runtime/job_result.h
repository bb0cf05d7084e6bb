// How a job last ended, and whether its model is fit to be used without naming a checkpoint.
#pragma once

#include <optional>
#include <string>

#include "base/storage.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

struct JobEnd {
  std::string state;  // As in summary.json.
  Status error;
  std::string poor;  // Why the model is, if its evaluation has found that.
};
// None while the job runs, or if it was killed or rewound.
std::optional<JobEnd> ReadJobEnd(Storage& storage, const std::string& job_dir);
// For a job whose master could not write its summary. One that is there stays.
Status RecordFailure(Storage& storage, const std::string& job_dir, const Status& error);

inline std::string GatePath(const std::string& job_dir) { return job_dir + "/gate.json"; }
// If `address` is in a job's folder, and `model_digest` that of the job's model, notes there that
// it has failed the gate, for `failure`. With an empty one, it takes such a note back.
Status RecordGate(Storage& storage, const std::string& address, const std::string& model_digest,
                  const std::string& failure);
// kFailedPrecondition, with `advice`, if the job's model in `manifest` has failed the gate.
Status CheckGate(Storage& storage, const std::string& job_dir, const pb::Manifest& manifest,
                 std::string_view advice);

enum class ModelUse : uint8_t {
  kScoring,
  kStart,  // Of another job.
  kExport,
  kReplacingExport,
};

// Refuses a job that failed, is untrained or has seen one class of labels. Outside an export, it
// lets through what users do on purpose: train.max_steps: 0, a few rows of one class, and a
// model that is worse than a constant. A model that failed the gate is no start and replaces
// nothing. Anything but a job's folder passes, and so does DIR@WHEN.
Status CheckFit(Storage& storage, const std::string& address, ModelUse use);

}  // namespace oarlock
