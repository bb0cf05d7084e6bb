// The rows that a job keeps from training, and the model that has not seen them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/storage.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

struct HeldOutRows {
  std::vector<std::string> paths;
  std::optional<pb::DataConfig> held_out_by;  // As in SampleOptions.
  std::string description;                    // For people, as in "the files of data.eval".
};

// `manifest` is the job's latest. `data` has the file lists of its last run, which a run that
// trains nothing does not put in a checkpoint. A Mistake says why there are no such rows.
StatusOr<HeldOutRows> FindHeldOutRows(Storage& storage, const std::string& job_dir,
                                      const pb::Manifest& manifest, const pb::DataConfig& data);

// The address of the job's model, or once the job trains its latest rows, of the one before those.
std::string EvaluatedModel(const std::string& job_dir, const pb::Manifest& manifest);

}  // namespace oarlock
