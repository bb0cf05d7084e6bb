// The model in a job's checkpoints.
#pragma once

#include <absl/functional/function_ref.h>

#include "base/storage.h"
#include "inference/stored_model.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// Here, `job_dir` may be any address of checkpoint/address.h.

// Calls `use` on the latest checkpoint. A running job may prune it meanwhile, so after an error
// `use` is called again if there is a later one.
Status WithLatestCheckpoint(
    Storage& storage, const std::string& job_dir,
    absl::FunctionRef<Status(const std::string& checkpoint_dir, const pb::Manifest&)> use);

// All that predicting needs, but for the tables. `whole_program` is as in ModelSource.
StatusOr<StoredModel> ModelWithoutTables(Storage& storage, const std::string& job_dir,
                                         const std::string& checkpoint_dir,
                                         const pb::Manifest& manifest, bool whole_program = false);

// It loads the tables into memory.
StatusOr<StoredModel> OpenJob(Storage& storage, const std::string& job_dir, bool whole_program);

}  // namespace oarlock
